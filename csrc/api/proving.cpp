// The C API's proving keys and jobs.
#include "api/boundary.hpp"
#include "formats/reader.hpp"
#include "formats/wtns.hpp"
#include "groth16/key_check.hpp"
#include "groth16/prover.hpp"

using namespace g16;

struct g16_job {
  Job result;
};

namespace {

template <class Start>
g16_status start_job(g16_key* key, g16_job** job, const Start& start) {
  return guarded([&] {
    required(job, "job");
    *job = new g16_job{start(*required(key, "key")->prover)};
  });
}

}  // namespace

g16_status g16_key_open(const char* path, const g16_options* given, g16_key** key) {
  return guarded([&] {
    required(key, "key");
    const g16_options options = versioned(given, "options");
    *key = load_key(open_key(required(path, "path")), options);
  });
}

void g16_key_free(g16_key* key) { delete key; }

const g16_vk* g16_key_get_vk(const g16_key* key) { return key ? &key->vk : nullptr; }

g16_status g16_key_describe(const g16_key* key, char** json) {
  return guarded([&] {
    required(json, "json");
    *json = export_json(required(key, "key")->prover->describe());
  });
}

g16_status g16_key_check(const char* path, const g16_options* given, char** json) {
  return guarded([&] {
    required(json, "json");
    const g16_options options = versioned(given, "options");
    const KeyData key = open_key(required(path, "path"));
    *json = export_json(
        while_unchanged(key.file, [&] { return check_key(key, options, trusted_key(options)); }));
  });
}

g16_status g16_start(g16_key* key, const g16_array* witness, const g16_test_blinding* blinding,
                     g16_job** job) {
  return start_job(key, job, [&](Prover& prover) {
    return prover.start("", required_array(witness, "witness"), blinding);
  });
}

g16_status g16_start_wtns(g16_key* key, const void* bytes, uint64_t size,
                          const g16_test_blinding* blinding, g16_job** job) {
  return start_job(key, job, [&](Prover& prover) {
    if (size != 0) required(bytes, "bytes");
    return prover.start(Source{"the witness", static_cast<const uint8_t*>(bytes), size, nullptr},
                        blinding);
  });
}

g16_status g16_start_wtns_file(g16_key* key, const char* path, const g16_test_blinding* blinding,
                               g16_job** job) {
  return start_job(key, job, [&](Prover& prover) {
    return prover.start(map_file_for(required(path, "path"), read_wtns), blinding);
  });
}

g16_status g16_start_assignment(g16_key* key, const g16_assignment* assignment,
                                const g16_test_blinding* blinding, g16_job** job) {
  return start_job(key, job, [&](Prover& prover) {
    return prover.start(versioned(required(assignment, "assignment"), "assignment"), blinding);
  });
}

g16_status g16_start_packed(g16_key* key, const g16_packed_witness* witness,
                            const g16_test_blinding* blinding, g16_job** job) {
  return start_job(key, job, [&](Prover& prover) {
    return prover.start(versioned(required(witness, "witness"), "witness"), blinding);
  });
}

g16_status g16_finish(g16_job* job, g16_proof* proof, g16_scalar* public_values, char** timings) {
  return guarded([&] {
    required(proof, "proof");
    const Job own_copy = required(job, "job")->result;  // One copy is not for several threads.
    const ProofResult& result = own_copy.get();
    if (timings != nullptr) *timings = export_json(result.timings.json());
    if (public_values != nullptr) {
      std::copy(result.public_values.begin(), result.public_values.end(), public_values);
    }
    *proof = result.proof;
  });
}

void g16_job_free(g16_job* job) { delete job; }
