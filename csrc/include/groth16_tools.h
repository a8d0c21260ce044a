/* What `prover setup` and `prover bench` call. Not a public interface: it changes with them. */
#ifndef GROTH16_TOOLS_H
#define GROTH16_TOOLS_H

#include "groth16.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { G16_FORMAT_ZKEY = 1, G16_FORMAT_BELLMAN = 2 };

/* A made-up circuit with one wire, two A terms and one B term a row. */
typedef struct g16_synthetic {
  uint64_t constraints;
  uint64_t public_values; /* At least 1. */
  double dense_share;     /* Of the wires, those that are neither 0 nor 1. */
  double b_share;         /* Of the wires, those in matrix B; the dense ones always are. */
} g16_synthetic;

typedef struct g16_setup_request {
  uint32_t format;
  uint32_t curve;   /* With an .r1cs, 0 takes its curve. */
  const char* r1cs; /* NULL for the synthetic circuit. */
  g16_synthetic synthetic;
  uint64_t seed; /* Of the trapdoor and the witness. 0: the operating system's. */
  const char* key_out;
  const char* witness_out; /* Synthetic circuits only; may be NULL. */
  const char* r1cs_out;    /* Likewise. */
} g16_setup_request;

/* Writes a one-party key, for tests. JSON: `curve`, `format`, `constraints`, `wires`, `public`,
 * `domain`, `backend`, `reason`, `ms`. */
G16_API g16_status g16_setup(const g16_setup_request* request, const g16_options* options,
                             char** json);

/* Opens a one-party bellman key for `options->circuit`, for tests. It needs no file, and on a GPU
 * its points are made there. A seed of 0 takes the trapdoor from the operating system. `vk_out`
 * and `params_out` name files to write, and may be NULL. */
G16_API g16_status g16_test_key_open(uint64_t seed, const char* vk_out, const char* params_out,
                                     const g16_options* options, g16_key** key);

/* What bellperson's synthesis gives for this witness, computed on the CPU. `a` and `b` take a
 * Montgomery scalar for each row, the closing ones too. The bitmaps take a bit for each input and
 * then each auxiliary, in whole words. Any may be NULL. A broken constraint is G16_REJECTED. */
G16_API g16_status g16_circuit_evaluate(const g16_circuit* circuit,
                                        const g16_packed_witness* witness, g16_scalar* a,
                                        g16_scalar* b, uint64_t* wires_in_a, uint64_t* wires_in_b);

/* The CPU threads that an operation uses: g16_info's figure, without starting CUDA. */
G16_API uint32_t g16_thread_count(void);

/* The milliseconds between these two calls during which some phase of a finished proof had kernels
 * on that GPU. One measurement at a time. */
G16_API g16_status g16_busy_start(uint32_t device);
G16_API g16_status g16_busy_stop(double* ms);

/* Makes a kernel write to an illegal address, to test what follows. Always fails. */
G16_API g16_status g16_test_device_fault(uint32_t device);

/* Whether a witness fits a key that is not loaded yet. The first reads only the file's header,
 * unless `with_values` is set; the second takes plain scalars on the host. */
G16_API g16_status g16_witness_fits(const char* key_path, const char* wtns_path,
                                    uint32_t with_values);
G16_API g16_status g16_values_fit(const char* key_path, const g16_array* values);

enum {
  G16_BENCH_PROOF = 1, /* A zkey from its witness, or a bellman key from an assignment. */
  G16_BENCH_MSM_G1 = 2,
  G16_BENCH_MSM_G2 = 3,
  G16_BENCH_NTT = 4
};

enum {
  G16_SCALARS_UNIFORM = 0,
  G16_SCALARS_EQUAL = 1,
  G16_SCALARS_ONES = 2,
  G16_SCALARS_16_BIT = 3
};

typedef struct g16_bench_request {
  uint32_t work;
  uint32_t curve;
  uint32_t log_size; /* Of an MSM or NTT. */
  uint32_t scalars;  /* Of an MSM. */
  uint32_t runs;     /* Timed, after one that is not. */
  uint32_t format;   /* Of a proof's key; the fields below are for proofs too. */
  g16_synthetic synthetic;
  uint32_t batch;    /* If over 1, also times this many proofs, pipelined. */
  uint32_t pageable; /* Also times inputs in ordinary memory. */
  uint32_t blocks;   /* If not 0, the circuit is recorded as this many, and witnesses are packed. */
} g16_bench_request;

/* Every timed result is checked; a wrong one is G16_FAULT. JSON: `backend`, `median_ms`, `min_ms`,
 * `max_ms`, `runs`, `load_ms` (key load or precomputation), `phases` (median milliseconds by name),
 * `peak_host_bytes`, `peak_device_bytes`, `allocations` (on the device or pinned, while timing);
 * for proofs also `domain`, `streamed`, `resident_share`, `upload_bytes` (a proof),
 * `host_growth_bytes` (while timing), and where asked for `batch_ms`, `batch_busy_share` and
 * `pageable_ms`. */
G16_API g16_status g16_bench(const g16_bench_request* request, const g16_options* options,
                             char** json);

#ifdef __cplusplus
}
#endif

#endif /* GROTH16_TOOLS_H */
