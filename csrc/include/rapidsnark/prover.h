/* The calls of rapidsnark's prover library, served by ours: a program written for it needs only
 * to link here. It gains BLS12-381 and the GPU, and each proof is verified before it is returned.
 *
 * A function that fails writes a NUL-terminated message into `error`, cut to `error_size`.
 */
#ifndef GROTH16_RAPIDSNARK_PROVER_H
#define GROTH16_RAPIDSNARK_PROVER_H

#ifdef __cplusplus
extern "C" {
#endif

#define PROVER_OK 0
#define PROVER_ERROR 1
#define PROVER_ERROR_SHORT_BUFFER 2
#define PROVER_INVALID_WITNESS_LENGTH 3

#pragma GCC visibility push(default)

typedef unsigned long long groth16_size;

/* Sizes of buffers that always hold the JSON texts. */
void groth16_proof_size(groth16_size* size);
int groth16_public_size_for_zkey_buf(const void* zkey, groth16_size zkey_size, groth16_size* size,
                                     char* error, groth16_size error_size);
int groth16_public_size_for_zkey_file(const char* path, groth16_size* size, char* error,
                                      groth16_size error_size);

/* A key for many proofs. A `zkey` buffer must outlive it. */
int groth16_prover_create(void** prover, const void* zkey, groth16_size zkey_size, char* error,
                          groth16_size error_size);
int groth16_prover_create_zkey_file(void** prover, const char* path, char* error,
                                    groth16_size error_size);
void groth16_prover_destroy(void* prover);

/* Both sizes come in as the buffers' and go out as the texts', less the NUL. With
 * PROVER_ERROR_SHORT_BUFFER they go out as the sizes needed. */
int groth16_prover_prove(void* prover, const void* wtns, groth16_size wtns_size, char* proof,
                         groth16_size* proof_size, char* public_values, groth16_size* public_size,
                         char* error, groth16_size error_size);

/* Create, prove and destroy in one call. */
int groth16_prover(const void* zkey, groth16_size zkey_size, const void* wtns,
                   groth16_size wtns_size, char* proof, groth16_size* proof_size,
                   char* public_values, groth16_size* public_size, char* error,
                   groth16_size error_size);
int groth16_prover_zkey_file(const char* path, const void* wtns, groth16_size wtns_size,
                             char* proof, groth16_size* proof_size, char* public_values,
                             groth16_size* public_size, char* error, groth16_size error_size);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif /* GROTH16_RAPIDSNARK_PROVER_H */
