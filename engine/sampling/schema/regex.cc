#include "engine/sampling/schema/regex.h"

#include <set>
#include <utility>

namespace isofuse::schema {
namespace {

// Runs a regular expression as a set of threads, of which Dfa::Explore makes one state.
class Nfa {
 public:
  struct Options {
    bool possibly = false;  // Match what any reading does, and not only what all do.
    bool at_start = true;   // Whether ^ holds before the first character.
    bool skips_start = false;
    bool skips_end = false;
  };

  // A look ahead that is not yet decided: its automaton, and the state there.
  using Promise = std::pair<int, int>;
  using Thread = std::pair<int, std::vector<Promise>>;  // A step, and what it has promised.
  using Threads = std::vector<Thread>;

  static Dfa Compile(const Regex& regex, const Options& options, Budget& budget) {
    Nfa nfa(options, budget);
    int entry = nfa.Build(regex, options.skips_end ? nfa.Skip(kAccept) : kAccept);
    if (options.skips_start) entry = nfa.Skip(entry);
    return Dfa::Explore(nfa.Settle({{entry, {}}}, options.at_start), nfa, budget);
  }

  bool Accepts(const Threads& threads) const {
    const auto is_kept = [&](Promise promise) {
      return looks_[promise.first].states()[promise.second].accepts;
    };
    return std::ranges::any_of(threads, [&](const Thread& thread) {
      return thread.first == kAccept && std::ranges::all_of(thread.second, is_kept);
    });
  }

  void AddCuts(const Threads& threads, Dfa::Cuts& cuts) const {
    for (const auto& [at, promises] : threads) {
      if (at == kAccept) continue;
      for (const auto [first, last] : steps_[at].characters->ranges())
        cuts.insert(cuts.end(), {first, last + 1});
      for (const auto& [look, state] : promises) looks_[look].AddCuts(state, cuts);
    }
  }

  std::optional<Threads> Step(const Threads& threads, char32_t code) {
    budget_.Spend(threads.size());
    Threads moved;
    for (const auto& [at, promises] : threads) {
      if (at == kAccept || !steps_[at].characters->Contains(code)) continue;
      Thread thread = {steps_[at].next, {}};
      const auto advance = [&](Promise promise) {
        return AddPromise(thread,
                          {promise.first, looks_[promise.first].Next(promise.second, code)});
      };
      if (std::ranges::all_of(promises, advance)) moved.push_back(std::move(thread));
    }
    if (moved.empty()) return std::nullopt;
    return Settle(std::move(moved), /*at_start=*/false);
  }

 private:
  static constexpr int kAccept = 0;

  struct Instruction {
    enum class Kind : uint8_t { kAccept, kCharacter, kFork, kStart, kLook };

    Kind kind;
    int next = 0;
    int other = 0;  // Of kFork. Of kLook: its automaton; the one for the text's start follows it.
    const CharSet* characters = nullptr;
  };
  using Op = Instruction::Kind;

  Nfa(const Options& options, Budget& budget) : options_(options), budget_(budget) {}

  int Add(const Instruction& step) {
    budget_.Spend(4);
    steps_.push_back(step);
    return static_cast<int>(steps_.size()) - 1;
  }

  // Any text, and then `next`.
  int Skip(int next) {
    const int fork = Add({Op::kFork, next});
    const int character = Add({.kind = Op::kCharacter, .next = fork, .characters = &anything_});
    steps_[fork].other = character;
    if (next == kAccept && options_.skips_end && matched_ < 0) matched_ = fork;
    return fork;
  }

  int BuildRepeat(const Regex& repeat, int next) {
    budget_.Spend(repeat.least);
    int entry = next;
    if (repeat.most == kUnbounded) {
      entry = Add({Op::kFork, next});
      const int body = Build(repeat.parts[0], entry);
      steps_[entry].other = body;
    } else {
      for (int i = repeat.least; i < repeat.most; ++i)
        entry = Add({Op::kFork, next, Build(repeat.parts[0], entry)});
    }
    for (int i = 0; i < repeat.least; ++i) entry = Build(repeat.parts[0], entry);
    return entry;
  }

  // What the rest of the text has to be.
  Dfa Look(const Regex& look, bool at_start) const {
    if (look.kind == Regex::Kind::kEnd) {
      // Python's $ also holds before a last line break.
      constexpr std::string_view kEnds[] = {"", "\n"};
      return Dfa::OneOf(std::span(kEnds, options_.possibly ? 2 : 1), budget_);
    }
    const bool negated = look.kind == Regex::Kind::kNotAhead;
    const Dfa dfa =
        Compile(look.parts[0],
                {.possibly = options_.possibly != negated, .at_start = at_start, .skips_end = true},
                budget_);
    return negated ? dfa.Complement(budget_) : dfa;
  }

  // The steps that match `regex` and go on to `next`.
  int Build(const Regex& regex, int next) {
    budget_.Spend(1);
    switch (regex.kind) {
      case Regex::Kind::kCharacter:
        return Add({.kind = Op::kCharacter,
                    .next = next,
                    .characters = options_.possibly ? &regex.possibly : &regex.surely});
      case Regex::Kind::kSequence:
        for (size_t i = regex.parts.size(); i-- > 0;) next = Build(regex.parts[i], next);
        return next;
      case Regex::Kind::kChoice: {
        int entry = Build(regex.parts[0], next);
        for (size_t i = 1; i < regex.parts.size(); ++i)
          entry = Add({Op::kFork, entry, Build(regex.parts[i], next)});
        return entry;
      }
      case Regex::Kind::kRepeat:
        return BuildRepeat(regex, next);
      case Regex::Kind::kStart:
        return Add({Op::kStart, next});
      default:
        budget_.Spend(50);
        looks_.push_back(Look(regex, /*at_start=*/false));
        looks_.push_back(options_.at_start ? Look(regex, /*at_start=*/true) : Dfa());
        return Add({Op::kLook, next, static_cast<int>(looks_.size()) - 2});
    }
  }

  // False if the promise is broken. One that nothing can break is left out.
  bool AddPromise(Thread& thread, Promise promise) const {
    if (promise.second == Dfa::kNowhere) return false;
    const Dfa::State& state = looks_[promise.first].states()[promise.second];
    const auto stays = [&](const Dfa::Edge& edge, const Dfa::Edge& all) {
      return edge.next == promise.second && edge.characters == all.characters;
    };
    if (state.accepts && std::ranges::equal(state.edges, everything_.states()[0].edges, stays))
      return true;
    const auto place = std::ranges::lower_bound(thread.second, promise);
    if (place == thread.second.end() || *place != promise) thread.second.insert(place, promise);
    return true;
  }

  // Takes every step that needs no character.
  Threads Settle(Threads unsettled, bool at_start) const {
    std::set<Thread> seen;
    while (!unsettled.empty()) {
      Thread thread = std::move(unsettled.back());
      unsettled.pop_back();
      budget_.Spend(1 + thread.second.size());
      // After a match, nothing else matters.
      if (thread == Thread(matched_, {})) return {{kAccept, {}}, {steps_[matched_].other, {}}};
      if (!seen.insert(thread).second) continue;
      const Instruction& step = steps_[thread.first];
      thread.first = step.next;
      if (step.kind == Op::kFork) unsettled.emplace_back(step.other, thread.second);
      const int look = step.other + (at_start ? 1 : 0);
      if (step.kind == Op::kFork || (step.kind == Op::kStart && at_start) ||
          (step.kind == Op::kLook && AddPromise(thread, {look, looks_[look].start()}))) {
        unsettled.push_back(std::move(thread));
      }
    }
    Threads settled;
    for (const Thread& thread : seen) {
      if (steps_[thread.first].kind <= Op::kCharacter) settled.push_back(thread);
    }
    return settled;
  }

  const Options options_;
  Budget& budget_;
  const CharSet anything_ = ~CharSet();
  const Dfa everything_ = Dfa::Everything();
  std::vector<Instruction> steps_ = {{Op::kAccept}};
  std::vector<Dfa> looks_;
  int matched_ = -1;  // The step that skips what follows a match.
};

}  // namespace

Dfa Matching(const Regex& regex, Extent extent, Budget& budget) {
  const bool skips = extent == Extent::kAnywhere;
  return Nfa::Compile(regex, {.skips_start = skips, .skips_end = skips}, budget);
}

Dfa NotMatching(const Regex& regex, Budget& budget) {
  return Nfa::Compile(regex, {.possibly = true, .skips_start = true, .skips_end = true}, budget)
      .Complement(budget);
}

}  // namespace isofuse::schema
