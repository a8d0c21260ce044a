// Answers questions about the prover's use of memory and cores, a line each, with no GPU:
//
//   layout ROWS WIRES B_SHARE G1_BYTES BUDGET USES DENSE_SHARE
//   share ASKER FREE, then LEAST BARE PLAIN IDEAL HELD LAST_USED for each key
//   quota ROOT
#include <iostream>
#include <sstream>

#include "gpu/sharing.hpp"
#include "groth16/device_layout.hpp"
#include "support/cpu_quota.hpp"
#include "support/error.hpp"
#include "support/json.hpp"

using namespace g16;

namespace {

// Whether any witness, whatever was expected, has a plan that this lane and its scratch hold.
bool serves(MsmCapacity lane, size_t scratch, size_t count, TableShape table, size_t point_bytes) {
  for (const double share : {0.0, 0.3, 0.5, 1.0}) {
    const MsmPlan plan =
        plan_msm(BitLengths::expected(count, table.bits, share), count, table, lane);
    if (plan.set_starts.size() * plan.width > kMaxPartialSums) return false;
    for (const Round& round : plan.rounds) {
      if (!lane.holds(round.needs()) || round.window_count > kMaxWindows) return false;
      if (lane_scratch_bytes(round.needs(), point_bytes) > scratch) return false;
    }
  }
  return true;
}

bool runs(const KeySizes& key, const DeviceLayout& layout) {
  const size_t g1 = key.g1_bytes, g2 = 2 * g1, scratch = layout.scratch_bytes(g1);
  if (!serves(layout.lane(), scratch, std::min(layout.chunk, key.wires), key.g1, g1)) return false;
  if (layout.streamed) {
    return serves(layout.lane(), scratch, layout.span, key.g1, g1) &&
           serves(layout.lane(), scratch, layout.span, key.g2, g2);
  }
  return serves(layout.for_wires, scratch, key.wires, layout.wire_tables, g2) &&
         serves(layout.for_quotient, scratch, key.stored.h, layout.quotient_table, g1);
}

JsonObject lay_out(std::istream& question) {
  size_t rows, wires, g1_bytes, budget;
  uint32_t uses;
  double b_share, dense_share;
  question >> rows >> wires >> b_share >> g1_bytes >> budget >> uses >> dense_share;
  const size_t b = wires * b_share;
  const int bits = g1_bytes == 64 ? 254 : 255;
  const KeySizes key{"key",
                     wires,
                     rows,
                     {wires, b, wires - 1, rows},
                     wires,
                     b,
                     {bits, 1, g1_bytes == 64 ? 1 : 0.8},
                     {bits, 1, 0.62},
                     g1_bytes,
                     20 * rows};
  JsonObject answer;
  answer.set("least", least_device_bytes(key, uses, dense_share));
  DeviceLayout layout;
  try {
    layout = plan_device_layout(key, budget, uses, dense_share);
  } catch (const Error& error) {
    return answer.set("refused", error.cause);
  }
  return answer.set("bytes", layout.bytes)
      .set("runs", runs(key, layout))
      .set("streamed", layout.streamed)
      .set("resident_share", resident_share(key, layout))
      .set("span", layout.span)
      .set("chunk", layout.chunk)
      .set("levels", std::vector{layout.wire_tables.levels, layout.quotient_table.levels})
      .set("workspaces", 1 + layout.narrow_workspaces);
}

JsonObject share(std::istream& question) {
  size_t asker, free;
  question >> asker >> free;
  std::vector<gpu::Claim> claims;
  for (gpu::Claim claim{}; question >> claim.least >> claim.bare >> claim.plain >> claim.ideal >>
                           claim.held >> claim.last_used;)
    claims.push_back(claim);
  const gpu::Grant grant = gpu::share_card(claims, asker, free);
  return JsonObject().set("budget", grant.budget).set("evicted", grant.evicted);
}

JsonObject quota(std::istream& question) {
  std::string root;
  std::getline(question >> std::ws, root);
  return JsonObject().set("cores", cpu_quota(root));
}

}  // namespace

int main() {
  for (std::string line, kind; std::getline(std::cin, line);) {
    std::istringstream question(line);
    question >> kind;
    std::cout << (kind == "layout"  ? lay_out
                  : kind == "share" ? share
                                    : quota)(question)
                     .str()
              << std::endl;
  }
}
