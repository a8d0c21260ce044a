// Keeps the thread that is making calls fastest on the tracer's own core, for as long as it does.
//
// The two take turns, and waking an idle core for each turn costs up to eight times as much as
// the turn. The thread has its cores back before it could notice, or pass the loss on.

#pragma once

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>

enum { kStopsInBurst = 8, kLongestGapUs = 500, kPatienceUs = 2000 };

struct Pace {
  int quick_stops;
  long long last_stop, burst_began;
};

static volatile pid_t guest;
static volatile sig_atomic_t guest_has_stopped;
static long long guests_last_stop;
static cpu_set_t guests_cores, own_cores;

static void set_ticks(long microseconds) {
  struct itimerval every = {{0, microseconds}, {0, microseconds}};
  setitimer(ITIMER_REAL, &every, NULL);
}

static void release_guest(void) {
  pid_t tid = guest;
  if (!tid) return;
  guest = 0;
  sched_setaffinity(tid, sizeof guests_cores, &guests_cores);
  sched_setaffinity(0, sizeof own_cores, &own_cores);
  set_ticks(0);
}

// A guest that computes or sleeps gains nothing here.
static void on_tick(int signal) {
  int saved = errno;
  (void)signal;
  if (!guest_has_stopped) release_guest();
  guest_has_stopped = 0;
  errno = saved;
}

static void prepare_for_guests(void) {
  struct sigaction action = {.sa_handler = on_tick, .sa_flags = SA_RESTART};
  sigset_t ticks;
  sigemptyset(&ticks);
  sigaddset(&ticks, SIGALRM);
  sigaction(SIGALRM, &action, NULL);
  sigprocmask(SIG_UNBLOCK, &ticks, NULL);
  if (sched_getaffinity(0, sizeof own_cores, &own_cores)) CPU_ZERO(&own_cores);
}

static void take_in(pid_t tid) {
  cpu_set_t ours;
  release_guest();
  int core = sched_getcpu();
  if (CPU_COUNT(&own_cores) < 2 || core < 0 ||
      sched_getaffinity(tid, sizeof guests_cores, &guests_cores) ||
      !CPU_ISSET(core, &guests_cores)) {
    return;
  }
  CPU_ZERO(&ours);
  CPU_SET(core, &ours);
  sched_setaffinity(0, sizeof ours, &ours);
  sched_setaffinity(guest = tid, sizeof ours, &ours);
  guest_has_stopped = 1;
  set_ticks(kPatienceUs);
}

// By sendmsg a compiler hands its work, and so its cores, to the launcher.
static int shows_cores(long call) {
#ifdef SYS_fork
  if (call == SYS_fork || call == SYS_vfork) return 1;
#endif
  return call == SYS_clone || call == 435 /* clone3 */ || call == SYS_execve ||
         call == SYS_execveat || call == SYS_sched_getaffinity || call == SYS_sched_setaffinity ||
         call == SYS_sendmsg || call == SYS_exit || call == SYS_exit_group;
}

// For each stop at a call, before the thread goes on.
static void keep_pace(pid_t tid, struct Pace* pace, long call) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  long long now = time.tv_sec * 1000000LL + time.tv_nsec / 1000;
  if (now - pace->last_stop > kLongestGapUs) pace->quick_stops = 0;
  if (!pace->quick_stops++) pace->burst_began = now;
  pace->last_stop = now;
  if (shows_cores(call)) {
    pace->quick_stops = 0;
    release_guest();
  } else if (tid == guest) {
    guest_has_stopped = 1;
    guests_last_stop = now;
  } else if (pace->quick_stops >= kStopsInBurst) {
    if (!guest || guests_last_stop < pace->burst_began) take_in(tid), guests_last_stop = now;
    pace->quick_stops = 0;
  }
}
