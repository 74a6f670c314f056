#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <stop_token>

namespace isofuse::tools::server {

// Lets requests run in the order in which they are ready, so many sequences at a time.
class Admission {
 public:
  // A request's place in the server, from before its body is read.
  class Ticket {
   public:
    // Throws ApiError if the queue is full.
    explicit Ticket(Admission& admission);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    // Waits for room for `sequences`, or for as many as can run at once, and says for how many.
    int Await(int sequences, const std::stop_token& gone);

   private:
    Admission& admission_;
    int slots_ = 0;
  };

  struct Load {
    int running = 0;  // Sequences.
    int waiting = 0;  // Requests.
  };

  Admission(int slots, int queue) : slots_(slots), queue_(queue) {}

  Load load() const;

 private:
  const int slots_;
  const int queue_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  Load load_;
  std::list<const Ticket*> line_;
};

}  // namespace isofuse::tools::server
