// One GPU's memory, and the keys that are on it. sharing.hpp has the rules.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <mutex>

#include "gpu/sharing.hpp"

namespace g16::gpu {

class Tenancy;

// Its calls need its device to be current.
class Card {
 public:
  static Card& at(int device);

  // For work that has no key: evicts keys, least recently used first, until `bytes` are free.
  void make_room(size_t bytes);

 private:
  friend Tenancy;

  Grant grant_for(const Tenancy& asker) const;

  std::mutex mutex_;  // Held while any key arrives or leaves.
  std::vector<Tenancy*> tenants_;
  std::atomic<uint64_t> clock_{0}, departures_{0};
};

// One key's place on a card. What it builds there may be dropped whenever no proof holds it.
class Tenancy {
 public:
  using BytesFor = std::function<size_t(size_t budget)>;  // Throws if that is too little.
  using Build = std::function<std::shared_ptr<void>(size_t budget)>;

  Tenancy(Card& card, Claim claim, BytesFor bytes_for, Build build);
  ~Tenancy();

  // Builds it first if it is not on the card, or can grow by much now that another key is closed.
  std::shared_ptr<void> acquire();

  size_t held() const { return held_; }

 private:
  friend Card;

  std::shared_ptr<void> current() const;
  void leave_to_grow();
  void leave();  // Waits for the proofs that hold it.

  Card& card_;
  const Claim claim_;
  const BytesFor bytes_for_;
  const Build build_;
  std::atomic<size_t> held_{0};
  std::atomic<uint64_t> last_used_{0}, departures_seen_{0};

  mutable std::mutex built_mutex_;
  std::shared_ptr<void> built_;
  std::future<void> dropped_;
};

}  // namespace g16::gpu
