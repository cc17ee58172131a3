#include "shardline/storage/gcs/auth/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <thread>

#include "shardline/storage/local/posix.h"

namespace shardline::storage::gcs {
namespace {

// Unlike a pipe it never fills up, and unlike a temporary file it keeps a token off the disk.
FileDescriptor MemoryFile() {
  FileDescriptor file(memfd_create("helper", MFD_CLOEXEC));
  if (!file) throw PosixError(errno, "start", "the credentials helper");
  return file;
}

std::string TailOf(const FileDescriptor& file) {
  constexpr off_t kMostBytes = 64 << 10;
  const off_t size = lseek(file.get(), 0, SEEK_END);
  std::string text(kMostBytes, '\0');
  const ssize_t count =
      pread(file.get(), text.data(), text.size(), size > kMostBytes ? size - kMostBytes : 0);
  text.resize(count > 0 ? count : 0);
  return text;
}

int AwaitExit(pid_t child, const std::stop_token& stop) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (stop.stop_requested() || std::chrono::steady_clock::now() > deadline) kill(child, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

}  // namespace

std::optional<ProgramResult> RunProgram(std::vector<std::string> command,
                                        const std::stop_token& stop) {
  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  const FileDescriptor output = MemoryFile();
  const FileDescriptor errors = MemoryFile();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t child = 0;
  const int code = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) return std::nullopt;

  const int status = AwaitExit(child, stop);
  return ProgramResult{status, TailOf(output), TailOf(errors)};
}

}  // namespace shardline::storage::gcs
