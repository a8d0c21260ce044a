/* Groth16 on BN254 and BLS12-381, on CUDA or the CPU.
 *
 * Numbers are little-endian and plain (not Montgomery) unless a field says otherwise.
 * Every function may be called from any thread, and none throws or aborts. One that returns a
 * g16_status other than G16_OK leaves its outputs alone and sets this thread's g16_last_error().
 *
 * Later versions only add: functions, status codes, JSON fields, and fields at the end of a
 * struct that opens with `struct_size`. Zero such a struct, then set that to its sizeof.
 */
#ifndef GROTH16_H
#define GROTH16_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define G16_API __attribute__((visibility("default")))
#define G16_API_VERSION 1

typedef int32_t g16_status;
enum {
  G16_OK = 0,
  G16_REJECTED = 1,      /* The answer is no: an invalid proof, witness or key point. */
  G16_BAD_INPUT = 2,     /* A file or argument that cannot be read, or does not fit the key. */
  G16_UNAVAILABLE = 3,   /* CUDA was asked for, and is not compiled in or has no usable GPU. */
  G16_OUT_OF_MEMORY = 4, /* On the host or the device. */
  G16_FAULT = 5          /* The GPU or the system failed. See also g16_device_lost. */
};

enum { G16_BN254 = 1, G16_BLS12_381 = 2 };
enum { G16_BACKEND_AUTO = 0, G16_BACKEND_CPU = 1, G16_BACKEND_CUDA = 2 };

/* ---- The library ---- */

/* UTF-8, valid until this thread's next call. `subject` is empty when it is an argument. */
typedef struct g16_error {
  const char* subject;
  const char* cause;
  const char* fix;
} g16_error;

G16_API uint32_t g16_api_version(void);
G16_API const g16_error* g16_last_error(void);

/* 64 hex digits read from the running binary's own stamps; empty if buildkit did not link it. */
G16_API const char* g16_fingerprint(void);

/* JSON: `cuda_compiled`, `archs` (numbers), `backends` (usable here), `auto` (`backend`,
 * `reason`), `devices` (each `index`, `name`, `arch`, `memory`), `cpu` (`threads`, `adx`). */
G16_API g16_status g16_info(char** json);

/* 1 once a call has met a GPU error that CUDA cannot recover from, such as an illegal address.
 * Every later use of a GPU is then G16_FAULT, and only a new process helps. Costs nothing. */
G16_API uint32_t g16_device_lost(void);

/* Frees any `char**` result. */
G16_API void g16_string_free(char* text);

/* Caps the CPU threads of each later operation. 0, the default, is every core we may use. */
G16_API void g16_set_threads(uint32_t count);

/* Host memory that uploads at full speed: pinned where there is a GPU, else ordinary. Pinning is
 * slow, so allocate once and reuse. */
G16_API g16_status g16_host_alloc(uint64_t size, void** memory);
G16_API void g16_host_free(void* memory);

/* ---- Values ---- */

typedef struct g16_scalar {
  uint8_t bytes[32];
} g16_scalar;

/* Affine; BN254 leaves the top 16 bytes of each coordinate zero. Infinity is all zeros. */
typedef struct g16_g1 {
  uint8_t x[48], y[48];
} g16_g1;

/* Each coordinate is [0] + [1] * u. */
typedef struct g16_g2 {
  uint8_t x[2][48], y[2][48];
} g16_g2;

typedef struct g16_proof {
  g16_g1 a;
  g16_g2 b;
  g16_g1 c;
} g16_proof;

/* `count` packed elements, on the host or on a GPU. */
typedef struct g16_array {
  void* data;
  uint64_t count;
  void* stream;       /* On a GPU: the cudaStream_t whose queued work we wait for. */
  uint32_t on_device; /* Needs the CUDA backend, on the GPU that holds the data, 16-byte aligned. */
} g16_array;

/* bellman's 192 bytes, BLS12-381 only. Bytes that name no curve point are G16_REJECTED. */
G16_API g16_status g16_proof_compress(const g16_proof* proof, uint8_t bytes[192]);
G16_API g16_status g16_proof_decompress(const uint8_t bytes[192], g16_proof* proof);

/* ---- Verifying ---- */

typedef struct g16_vk g16_vk;

typedef struct g16_vk_points {
  uint32_t curve;
  g16_g1 alpha;
  g16_g2 beta, gamma, delta;
  const g16_g1* ic; /* The constant's point, then one per public value. */
  uint64_t ic_count;
} g16_vk_points;

/* From a .zkey, or bellman's .params or .vk. Both check every point, and refuse gamma or delta at
 * infinity, with G16_BAD_INPUT. */
G16_API g16_status g16_vk_open(const char* path, g16_vk** vk);
G16_API g16_status g16_vk_create(const g16_vk_points* points, g16_vk** vk);
G16_API void g16_vk_free(g16_vk* vk);

/* Lives as long as `vk`. */
G16_API const g16_vk_points* g16_vk_get_points(const g16_vk* vk);

/* e(alpha, beta) as snarkjs's `vk_alphabeta_12` has it, flattened in that order. */
G16_API g16_status g16_vk_alpha_beta(const g16_vk* vk, uint8_t coefficients[12][48]);

/* G16_OK only for a valid proof. A value out of range or a point outside its group is
 * G16_REJECTED, with the cause; a wrong count is G16_BAD_INPUT. */
G16_API g16_status g16_verify(const g16_vk* vk, const g16_scalar* public_values, uint64_t count,
                              const g16_proof* proof);

/* ---- Recorded circuits ---- */

typedef struct g16_circuit g16_circuit;

#define G16_AUX 0x80000000u

typedef struct g16_term {
  uint32_t wire;        /* An input's index (0 is the constant one), or G16_AUX | an auxiliary's. */
  uint32_t coefficient; /* An index into the recording's coefficients. */
} g16_term;

/* Row i has the terms from row_starts[i] up to row_starts[i + 1], in any order. */
typedef struct g16_matrix {
  const uint32_t* row_starts; /* One more than the rows; the first is 0. */
  const g16_term* terms;
} g16_matrix;

/* Constraints a * b = c, and the wires that are allocated with them. */
typedef struct g16_circuit_part {
  uint64_t rows, inputs, aux;
  g16_matrix a, b, c;
} g16_circuit_part;

/* A header, then `repeats` copies of a block. Wires are numbered as if there were one copy: the
 * header's come first, and the constant is the first of its inputs. In copy k, the block's own
 * wires move up by k * block.inputs or k * block.aux. A circuit without repetition is all header.
 * Leave out the closing row of each input. */
typedef struct g16_recording {
  uint32_t struct_size;
  uint32_t curve;
  const char* name; /* For errors; may be NULL. */
  const g16_scalar* coefficients;
  uint64_t coefficient_count;
  g16_circuit_part header, block;
  uint64_t repeats;
} g16_recording;

/* Checks and copies the recording. A key keeps its circuit alive. */
G16_API g16_status g16_circuit_create(const g16_recording* recording, g16_circuit** circuit);
G16_API void g16_circuit_free(g16_circuit* circuit);

/* ---- Proving ---- */

typedef struct g16_key g16_key;
typedef struct g16_job g16_job;

typedef struct g16_options {
  uint32_t struct_size;
  uint32_t backend;
  uint32_t device;            /* The GPU's index. */
  uint32_t expected_proofs;   /* Tables, and AUTO's GPU, are used where they pay. 0: very many. */
  uint64_t device_memory;     /* Bytes that we may allocate on the GPU. 0: most of what is free. */
  const char* r1cs;           /* Names a bad witness's first broken constraint. A bellman key needs
                                 it, except for assignments. */
  const g16_vk* trusted_vk;   /* The key is G16_REJECTED unless its own equals this one. */
  double dense_share;         /* The share of a witness expected to be neither 0 nor 1: a small one
                                 saves tables that would not pay. 0: unknown. */
  const g16_circuit* circuit; /* Serves as `r1cs` does; give one of the two at most. */
} g16_options;

/* A snarkjs .zkey or bellman .params, mapped. Replace the file by renaming: if it is written to
 * while the key is open, proofs may fail with G16_BAD_INPUT.
 * `options` may be NULL. Jobs keep their key alive, so the two may be freed in any order. */
G16_API g16_status g16_key_open(const char* path, const g16_options* options, g16_key** key);
G16_API void g16_key_free(g16_key* key);

/* Lives as long as `key`. */
G16_API const g16_vk* g16_key_get_vk(const g16_key* key);

/* JSON: `curve` (bn254, bls12-381), `format` (zkey, bellman), `wires`, `public`, `domain`,
 * `backend`, `reason`, `device_bytes`, `streamed`, `resident_share` (of its points, on the GPU
 * now), `lanes` (the jobs in flight that keep it busy), `load_ms`, `warnings` (strings). */
G16_API g16_status g16_key_describe(const g16_key* key, char** json);

/* Checks the range, curve and subgroup of every point in a key; G16_REJECTED names the first bad
 * one. JSON: `curve`, `format`, `points`, `backend`, `reason`, `warnings`. */
G16_API g16_status g16_key_check(const char* path, const g16_options* options, char** json);

/* FOR TESTS ONLY: whoever knows these can test guesses at the witness. The paper's r and s. */
typedef struct g16_test_blinding {
  g16_scalar r, s;
} g16_test_blinding;

/* Wire i is bit i % 64 of word i / 64. Bits past `length` are ignored. */
typedef struct g16_bitmap {
  const uint64_t* words;
  uint64_t length;
} g16_bitmap;

/* A synthesised circuit as bellperson hands it over: on the host, in Montgomery form. */
typedef struct g16_assignment {
  uint32_t struct_size;
  g16_bitmap aux_in_a, inputs_in_b, aux_in_b;
  const g16_scalar* a;
  const g16_scalar* b;
  const g16_scalar* c;      /* Never read, and may be NULL: a satisfied circuit has c = a * b. */
  uint64_t rows;            /* Counting the closing row of each input. */
  const g16_scalar* inputs; /* The constant one first. */
  uint64_t input_count;
  const g16_scalar* aux;
  uint64_t aux_count;
} g16_assignment;

/* `count` consecutive auxiliaries. Wire i of them is bit i % 64 of bits[i / 64], except that wire
 * positions[j] is values[j]. With `bits` NULL, `values` has all `count` and no positions. */
typedef struct g16_wire_run {
  uint64_t count;
  const uint64_t* bits;
  const uint32_t* positions; /* Ascending. */
  const g16_scalar* values;
  uint64_t value_count;
} g16_wire_run;

/* A witness that is mostly bits, on the host, in runs that threads can fill apart. */
typedef struct g16_packed_witness {
  uint32_t struct_size;
  uint32_t montgomery;      /* Whether the inputs and the values are in that form. */
  const g16_scalar* inputs; /* The constant one first. */
  uint64_t input_count;
  const g16_wire_run* runs; /* All the auxiliaries, in order. */
  uint64_t run_count;
} g16_packed_witness;

/* Each starts one proof and returns once the backend can take the next; the caller's buffers are
 * then free. `blinding` is NULL outside tests: it then comes from the operating system. */
G16_API g16_status g16_start(g16_key* key, const g16_array* witness,
                             const g16_test_blinding* blinding, g16_job** job);
G16_API g16_status g16_start_wtns(g16_key* key, const void* bytes, uint64_t size,
                                  const g16_test_blinding* blinding, g16_job** job);
G16_API g16_status g16_start_wtns_file(g16_key* key, const char* path,
                                       const g16_test_blinding* blinding, g16_job** job);
G16_API g16_status g16_start_assignment(g16_key* key, const g16_assignment* assignment,
                                        const g16_test_blinding* blinding, g16_job** job);
G16_API g16_status g16_start_packed(g16_key* key, const g16_packed_witness* witness,
                                    const g16_test_blinding* blinding, g16_job** job);

/* Waits for the proof, which has passed g16_verify if this returns G16_OK. `public_values` takes
 * ic_count - 1 scalars. `timings` is a JSON object of milliseconds by phase, with `total`; phases
 * on a GPU overlap. Both may be NULL. */
G16_API g16_status g16_finish(g16_job* job, g16_proof* proof, g16_scalar* public_values,
                              char** timings);

/* Needed for every job, finished or not. Waits for work in flight. */
G16_API void g16_job_free(g16_job* job);

/* ---- Kernels ---- */

/* The sum of scalars[i] * points[i], in group 1 or 2. A point is x then y (in G2 x.c0, x.c1, y.c0,
 * y.c1), each 32 bytes on BN254 and 48 on BLS12-381; so is `sum`, on the host. Points must be on
 * the curve and in the subgroup; only the curve is checked. */
G16_API g16_status g16_msm(uint32_t curve, uint32_t group, const g16_array* points,
                           const g16_array* scalars, const g16_options* options, void* sum);

/* The transform of a power-of-two count of scalars, in place, in natural order, done on return.
 * The root is generator^((r - 1) / count): snarkjs takes 5, bellman 7. */
G16_API g16_status g16_ntt(uint32_t curve, const g16_array* values, uint32_t generator,
                           uint32_t inverse, const g16_options* options);

#ifdef __cplusplus
}
#endif

#endif /* GROTH16_H */
