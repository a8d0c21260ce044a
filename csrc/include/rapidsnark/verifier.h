/* The call of rapidsnark's verifier library, served by ours. It gains BLS12-381. */
#ifndef GROTH16_RAPIDSNARK_VERIFIER_H
#define GROTH16_RAPIDSNARK_VERIFIER_H

#ifdef __cplusplus
extern "C" {
#endif

#define VERIFIER_VALID_PROOF 0
#define VERIFIER_INVALID_PROOF 1
#define VERIFIER_ERROR 2

#pragma GCC visibility push(default)

/* Takes the texts of proof.json, public.json and verification_key.json. A value past its modulus
 * or a point outside its group is an invalid proof; a text that cannot be read, or a wrong count
 * of values, is an error. Either way `error` gets a NUL-terminated message, cut to `error_size`. */
int groth16_verify(const char* proof, const char* public_values, const char* verification_key,
                   char* error, unsigned long error_size);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif /* GROTH16_RAPIDSNARK_VERIFIER_H */
