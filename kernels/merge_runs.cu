// Merges all the runs of sort_runs.cu at once: a key's place is the number of keys before it, which
// a binary search of each run gives. Neighbouring threads hold close keys, so they share loads.
//
// Defined by denoise/backends/cuda/normalisation.py:
//   RUN, THREADS, SEARCHES (the runs that a thread searches side by side, to hide the loads' latency)
#include <sort_keys.cuh>

// SEARCHES divides `run_count`. The first `count` values are written.
extern "C" __global__ void __launch_bounds__(THREADS)
merge_runs(const u32* runs, int run_count, int count, double* ordered) {
  const int index = blockIdx.x * THREADS + threadIdx.x, own_run = index / RUN;
  if (index >= count) return;
  const u32 key = runs[index];
  int place = index % RUN;
  for (int first = 0; first < run_count; first += SEARCHES) {
    const u32* group = runs + first * RUN;
    int before[SEARCHES] = {};
    // Of equal keys, those of earlier runs come first.
    auto precedes = [&](int run, int at) { return __ldg(group + run * RUN + at) < key + (first + run < own_run); };
#pragma unroll
    for (int gap = RUN / 2; gap; gap /= 2)
#pragma unroll
      for (int run = 0; run < SEARCHES; ++run) before[run] += precedes(run, before[run] + gap - 1) ? gap : 0;
#pragma unroll
    for (int run = 0; run < SEARCHES; ++run) {
      before[run] += precedes(run, before[run]);
      place += first + run == own_run ? 0 : before[run];
    }
  }
  ordered[place] = value_of(key);
}
