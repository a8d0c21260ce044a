// How keys divide a GPU's memory. Sizes only, so that it needs no CUDA.
//
// While every key's points fit, each is owed a share in proportion to them, and spends the surplus
// on tables. A key may take more until another needs it. Where they do not all fit, none has
// tables, and the least recently used make way.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace g16::gpu {

// A key's needs, in bytes.
struct Claim {
  size_t least;    // With every point streamed.
  size_t bare;     // With every point resident, and the least scratch.
  size_t plain;    // With the scratch that pays, and no tables.
  size_t ideal;    // With all the tables that pay.
  bool is_capped;  // By its user, who may thus give it the tenth that we leave to others.
  size_t held = 0;
  uint64_t last_used = 0;
};

struct Grant {
  size_t budget;                // Below `least` if nothing can make the key fit.
  std::vector<size_t> evicted;  // The claims that must leave first.
};

// For claims[asker], which holds nothing, when `free` bytes are free.
Grant share_card(const std::vector<Claim>& claims, size_t asker, size_t free);

}  // namespace g16::gpu
