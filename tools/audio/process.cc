#include "tools/audio/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <optional>

#include "absl/cleanup/cleanup.h"

namespace isofuse::tools::audio {
namespace {

pid_t Spawn(std::vector<std::string>& words, std::array<int, 3> streams) {
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (int i = 0; i < 3; ++i) posix_spawn_file_actions_adddup2(&files, streams[i], i);
  posix_spawn_file_actions_addclosefrom_np(&files, 3);
  pid_t process = 0;
  const int error = posix_spawnp(&process, argv[0], &files, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error == 0) return process;
  throw SystemFailure("reading audio takes FFmpeg (apt install ffmpeg): " + words[0], error);
}

bool Succeeds(pid_t process) {
  int status = -1;
  TEMP_FAILURE_RETRY(waitpid(process, &status, 0));
  return status == 0;
}

}  // namespace

Descriptor MemoryFile() { return {memfd_create("audio", MFD_CLOEXEC), "a file in memory"}; }

Exit RunProgram(std::vector<std::string> words, const Descriptor& input,
                const std::function<void(std::string_view)>& take) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw SystemFailure("cannot make a pipe");
  Descriptor output(ends[0], words[0]);
  std::optional<Descriptor> far_end(std::in_place, ends[1], words[0]);
  Descriptor errors = MemoryFile();
  const pid_t process = Spawn(words, {input.number(), far_end->number(), errors.number()});
  far_end.reset();

  absl::Cleanup abandon = [process] {
    kill(process, SIGKILL);
    Succeeds(process);
  };
  for (std::string_view piece; !(piece = output.Read()).empty();) take(piece);
  std::move(abandon).Cancel();
  const bool succeeded = Succeeds(process);
  lseek(errors.number(), 0, SEEK_SET);
  const std::string_view complaints = errors.Read();
  return {succeeded, std::string(complaints.substr(0, complaints.find('\n')))};
}

}  // namespace isofuse::tools::audio
