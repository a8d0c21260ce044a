/* prove KEY WITNESS: makes one verified proof, and prints how long each phase took. */
#include <stdio.h>

#include "groth16.h"

int main(int count, char** arguments) {
  if (count != 3) return 2;
  g16_options options = {.struct_size = sizeof options, .expected_proofs = 1};
  g16_key* key = NULL;
  g16_job* job = NULL;
  g16_proof proof;
  char* timings = NULL;

  g16_status status = g16_key_open(arguments[1], &options, &key);
  if (status == G16_OK) status = g16_start_wtns_file(key, arguments[2], NULL, &job);
  if (status == G16_OK) status = g16_finish(job, &proof, NULL, &timings);
  if (status == G16_OK) {
    printf("build %s\n%s\n", g16_fingerprint(), timings);
  } else {
    const g16_error* error = g16_last_error();
    fprintf(stderr, "%s: %s; %s\n", error->subject, error->cause, error->fix);
  }
  g16_string_free(timings);
  g16_job_free(job);
  g16_key_free(key);
  return status;
}
