#include <atomic>
#include <latch>

#include "shardline/base/threads/cores.h"
#include "shardline/base/threads/memory_budget.h"
#include "shardline/base/threads/thread_pool.h"
#include "shardline/testing/helpers.h"

namespace shardline {
namespace {

TEST(Cores, TheTightestCgroupV2QuotaCounts) {
  const TempFolder root;
  root.Write("proc/self/cgroup", "0::/jobs/pack\n");
  root.Write("sys/fs/cgroup/jobs/pack/cpu.max", "max 100000\n");
  EXPECT_EQ(CgroupCpuQuota(root.path()), std::nullopt);
  root.Write("sys/fs/cgroup/jobs/cpu.max", "250000 100000\n");
  root.Write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(CgroupCpuQuota(root.path()), 2.5);
}

TEST(Cores, AContainerSeesItsV1QuotaAtTheTop) {
  const TempFolder root;
  root.Write("proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/abc\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(CgroupCpuQuota(root.path()), 3);
}

TEST(Cores, AffinityCounts) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(UsableCores(), 1);
  }).join();
}

TEST(ThreadPool, RunsTasksSideBySide) {
  constexpr int kTasks = 4;
  std::latch all_running(kTasks);
  ThreadPool pool(kTasks);
  std::array<std::future<int>, kTasks> results;
  for (int i = 0; i < kTasks; ++i) {
    results[i] = pool.Submit([&, i] { return all_running.arrive_and_wait(), i; });
  }
  for (int i = 0; i < kTasks; ++i) EXPECT_EQ(results[i].get(), i);
}

TEST(ParallelFor, RethrowsAFailure) {
  const auto fail_at_7 = [](std::size_t i) {
    if (i == 7) throw Error(ErrorKind::kIo, "seven");
  };
  EXPECT_THAT([&] { ParallelFor(100, 4, fail_at_7); }, Fails(ErrorKind::kIo, "seven"));
}

TEST(MemoryBudget, HoldsLeasesToTheCapacityAndRunsALargerOneAlone) {
  MemoryBudget budget(100);
  std::atomic<std::uint64_t> held = 0;
  ParallelFor(300, 8, [&](std::size_t i) {
    const std::uint64_t bytes = i % 50 == 0 ? 1000 : 40;
    const MemoryBudget::Lease lease(budget, bytes);
    EXPECT_LE(held += bytes, std::max<std::uint64_t>(bytes, 100));
    std::this_thread::yield();
    held -= bytes;
  });
}

}  // namespace
}  // namespace shardline
