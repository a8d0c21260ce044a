#include "gpu/sharing.hpp"

#include <algorithm>
#include <numeric>

namespace g16::gpu {

Grant share_card(const std::vector<Claim>& claims, size_t asker, size_t free) {
  const Claim& own = claims[asker];
  size_t held = 0, all_bare = 0, all_plain = 0;
  for (const Claim& claim : claims)
    held += claim.held, all_bare += claim.bare, all_plain += claim.plain;
  const size_t whole = free + held, pool = whole / 10 * 9;
  const bool is_crowded = all_plain > pool;
  if (is_crowded && all_bare <= pool) {  // Less scratch costs far less than taking turns.
    std::vector<Claim> modest = claims;
    for (Claim& claim : modest) claim.plain = claim.bare;
    return share_card(modest, asker, free);
  }
  const auto share = [&](const Claim& claim) {
    return is_crowded ? std::min(claim.plain, pool)
                      : std::min(claim.ideal, size_t(double(pool) / all_plain * claim.plain));
  };
  // A small key may use half of what the others left, rather than evict a large one.
  const auto room_beside = [&](size_t others) {
    if (own.is_capped) return whole - others;
    return std::max(pool - std::min(pool, others), (whole - others) / 2);
  };
  if (room_beside(0) < own.least) return {std::min(room_beside(0), own.ideal), {}};

  const auto excess = [&](const Claim& claim) {
    return claim.held - std::min(claim.held, share(claim));
  };
  std::vector<size_t> order(claims.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return is_crowded ? claims[a].last_used < claims[b].last_used
                      : excess(claims[a]) > excess(claims[b]);
  });
  Grant grant{};
  std::vector<bool> stays(claims.size());
  for (size_t i : order) stays[i] = claims[i].held != 0;
  const auto evict_for = [&](size_t wanted, const auto& may_evict) {
    for (size_t i : order) {
      if (room_beside(held) >= wanted || !stays[i] || !may_evict(claims[i])) continue;
      stays[i] = false;
      held -= claims[i].held;
      grant.evicted.push_back(i);
    }
  };
  // Loading a key again is slow, so most of a share is enough, and small keys leave last.
  const size_t plain = std::min(own.plain, pool - pool / 20);
  evict_for(std::max(plain, share(own) / 4 * 3), [&](const Claim& claim) {
    return is_crowded ? claim.held > pool / 50 : excess(claim) != 0;
  });
  evict_for(std::max(own.least, plain), [](const Claim&) { return true; });

  const size_t room = room_beside(held);
  size_t owed = 0;
  for (size_t i : order) owed += i == asker || stays[i] ? 0 : share(claims[i]);
  const size_t most =
      is_crowded ? own.plain : std::max({own.plain, share(own), room - std::min(room, owed)});
  grant.budget = std::min({room, most, own.ideal});
  return grant;
}

}  // namespace g16::gpu
