#include "tools/server/admission.h"

#include <algorithm>

#include "tools/server/api_error.h"

namespace isofuse::tools::server {

Admission::Ticket::Ticket(Admission& admission) : admission_(admission) {
  const std::lock_guard lock(admission.mutex_);
  Load& load = admission.load_;
  if (load.running + load.waiting >= admission.slots_ + admission.queue_) {
    throw ApiError(429, "the server's queue is full", "rate_limit_exceeded");
  }
  ++load.waiting;
}

Admission::Ticket::~Ticket() {
  const std::lock_guard lock(admission_.mutex_);
  if (slots_ == 0) --admission_.load_.waiting;
  admission_.load_.running -= slots_;
  admission_.line_.remove(this);
  admission_.changed_.notify_all();
}

int Admission::Ticket::Await(int sequences, const std::stop_token& gone) {
  const int wanted = std::min(sequences, admission_.slots_);
  std::unique_lock lock(admission_.mutex_);
  Load& load = admission_.load_;
  admission_.line_.push_back(this);
  const auto is_turn = [&] {
    return admission_.line_.front() == this && load.running + wanted <= admission_.slots_;
  };
  if (!admission_.changed_.wait(lock, gone, is_turn)) throw ApiError(499, "the client has gone");
  admission_.line_.pop_front();
  --load.waiting;
  load.running += slots_ = wanted;
  admission_.changed_.notify_all();
  return slots_;
}

Admission::Load Admission::load() const {
  const std::lock_guard lock(mutex_);
  return load_;
}

}  // namespace isofuse::tools::server
