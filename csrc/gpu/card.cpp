#include "gpu/card.hpp"

#include <algorithm>
#include <map>

#include "gpu/runtime.hpp"

namespace g16::gpu {

Card& Card::at(int device) {
  static std::mutex mutex;
  static auto& cards = *new std::map<int, Card>;  // Never destroyed: keys may outlive main().
  const std::lock_guard lock(mutex);
  return cards[device];
}

void Card::make_room(size_t bytes) {
  if (free_memory() >= bytes) return;
  const std::lock_guard lock(mutex_);
  std::multimap<uint64_t, Tenancy*> by_age;
  for (Tenancy* tenant : tenants_) by_age.emplace(tenant->last_used_, tenant);
  for (const auto& [last_used, tenant] : by_age) {
    if (free_memory() < bytes) tenant->leave();
  }
}

Grant Card::grant_for(const Tenancy& asker) const {
  std::vector<Claim> claims;
  for (const Tenancy* tenant : tenants_) {
    Claim& claim = claims.emplace_back(tenant->claim_);
    claim.held = tenant == &asker ? 0 : tenant->held();
    claim.last_used = tenant->last_used_;
  }
  const size_t place = std::find(tenants_.begin(), tenants_.end(), &asker) - tenants_.begin();
  return share_card(claims, place, free_memory() + asker.held());
}

Tenancy::Tenancy(Card& card, Claim claim, BytesFor bytes_for, Build build)
    : card_(card), claim_(claim), bytes_for_(std::move(bytes_for)), build_(std::move(build)) {
  const std::lock_guard lock(card_.mutex_);
  card_.tenants_.push_back(this);
}

Tenancy::~Tenancy() {
  const std::lock_guard lock(card_.mutex_);
  leave();
  card_.tenants_.erase(std::find(card_.tenants_.begin(), card_.tenants_.end(), this));
  ++card_.departures_;
}

std::shared_ptr<void> Tenancy::acquire() {
  last_used_ = ++card_.clock_;
  if (departures_seen_ != card_.departures_ && held_ < claim_.ideal) leave_to_grow();
  if (auto built = current()) return built;

  const std::lock_guard lock(card_.mutex_);
  if (auto built = current()) return built;
  const Grant grant = card_.grant_for(*this);
  const size_t bytes = bytes_for_(grant.budget);
  for (const size_t i : grant.evicted) card_.tenants_[i]->leave();

  struct Owner {
    std::promise<void> dropped;  // Its end, after that of `built`, makes the future ready.
    std::shared_ptr<void> built;
  };
  const auto owner = std::make_shared<Owner>();
  owner->built = build_(grant.budget);
  dropped_ = owner->dropped.get_future();
  departures_seen_ = card_.departures_.load();
  held_ = bytes;
  const std::lock_guard built_lock(built_mutex_);
  return built_ = {owner, owner->built.get()};
}

std::shared_ptr<void> Tenancy::current() const {
  const std::lock_guard lock(built_mutex_);
  return built_;
}

void Tenancy::leave_to_grow() {
  const std::unique_lock lock(card_.mutex_, std::try_to_lock);
  if (!lock) return;  // Another key is loading, and this one need not wait for it.
  departures_seen_ = card_.departures_.load();
  const Grant grant = card_.grant_for(*this);
  if (grant.evicted.empty() && grant.budget >= claim_.least &&
      bytes_for_(grant.budget) > held_ + held_ / 4)
    leave();
}

void Tenancy::leave() {
  std::shared_ptr<void> built;
  {
    const std::lock_guard lock(built_mutex_);
    built.swap(built_);
  }
  if (!built) return;
  built.reset();
  dropped_.wait();
  held_ = 0;
}

}  // namespace g16::gpu
