/* rapidsnark_caller KEY WITNESS: knows only rapidsnark's interface. Prints a JSON list of
 * [proof, public values], one for each way of proving, or exits with the failing call's status. */
#include <stdio.h>
#include <stdlib.h>

#include "prover.h"

static char error[256];

static char* slurp(const char* path, unsigned long long* size) {
  FILE* file = fopen(path, "rb");
  fseek(file, 0, SEEK_END);
  *size = (unsigned long long)ftell(file);
  rewind(file);
  char* bytes = malloc(*size);
  if (fread(bytes, 1, *size, file) != *size) exit(100);
  fclose(file);
  return bytes;
}

static void expect(int status, int wanted) {
  if (status == wanted) return;
  fprintf(stderr, "%s\n", error);
  exit(status ? status : 101);
}

int main(int count, char** arguments) {
  if (count != 3) return 102;
  unsigned long long key_size, wtns_size, proof_room, public_room, same_room;
  const char* key = slurp(arguments[1], &key_size);
  const char* wtns = slurp(arguments[2], &wtns_size);
  groth16_proof_size(&proof_room);
  expect(groth16_public_size_for_zkey_buf(key, key_size, &public_room, error, sizeof error), 0);
  expect(groth16_public_size_for_zkey_file(arguments[1], &same_room, error, sizeof error), 0);
  if (same_room != public_room) return 103;
  char *proof = malloc(proof_room), *public_values = malloc(public_room);

  void* provers[2];
  expect(groth16_prover_create(&provers[0], key, key_size, error, sizeof error), 0);
  expect(groth16_prover_create_zkey_file(&provers[1], arguments[1], error, sizeof error), 0);
  for (int way = 0; way < 5; ++way) {
    unsigned long long proof_size = way == 4 ? 10 : proof_room, public_size = public_room;
#define REST wtns, wtns_size, proof, &proof_size, public_values, &public_size, error, sizeof error
    const int status = way < 2    ? groth16_prover_prove(provers[way], REST)
                       : way == 2 ? groth16_prover(key, key_size, REST)
                                  : groth16_prover_zkey_file(arguments[1], REST);
    expect(status, way == 4 ? PROVER_ERROR_SHORT_BUFFER : PROVER_OK);
    if (way < 4) printf("%c[%.*s, %s]", way ? ',' : '[', (int)proof_size, proof, public_values);
    if (way == 4 && proof_size <= 10) return 104;
  }
  puts("]");
  groth16_prover_destroy(provers[0]);
  groth16_prover_destroy(provers[1]);
  return 0;
}
