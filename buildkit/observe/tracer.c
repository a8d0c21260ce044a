// Runs a command, and logs what each of its processes does with files and pipes:
//
//   tracer LOG QUESTIONS SETTLED COMMAND...
//
// QUESTIONS is a socket's number, or -1. SETTLED is a file of paths, each ended by a NUL.
// Up to three may be a folder's name between slashes, which stands for all below such folders.
//
// It stops processes at every system call, with ptrace alone. A seccomp filter would stop them less
// often, but can never be taken off: sudo, debuggers, LeakSanitizer and servers that outlive the
// build would all fail under it. Here each is let go, and the log says so. Where the kernel allows
// no tracing, the command runs all the same and the log stays empty.

#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

#include "tracer_calls.h"
#include "tracer_guest.h"

// Linux 5.3's ptrace_syscall_info, which older C libraries lack.
enum { kGetCallInfo = 0x420e, kEntry = 1, kExit = 2, kBuckets = 1024 };
// The recorder closes this descriptor in a program that it sees whole, which then runs unstopped.
enum { kRecorderVouches = -777 };
struct CallInfo {
  uint8_t op, padding[3];
  uint32_t arch;
  uint64_t instruction, stack, number_or_result, arguments[6], seccomp_data;
};

struct Thread {
  pid_t tid;
  struct Process* process;  // Null until its parent has reported it.
  struct Thread* next;
  int has_stopped, leaves_last;
  struct Call call;
  struct Pace pace;
};

static struct Thread* threads[kBuckets];
static struct Set environments;
static pid_t first;
static uint32_t native_arch;

static struct Thread** place_of(pid_t tid) {
  struct Thread** place = threads + tid % kBuckets;
  while (*place && (*place)->tid != tid) place = &(*place)->next;
  return place;
}

static struct Thread* thread_for(pid_t tid) {
  struct Thread** place = place_of(tid);
  if (!*place) (*place = need(calloc(1, sizeof **place)))->tid = tid;
  return *place;
}

#define EACH_THREAD(each)                           \
  for (int bucket = 0; bucket < kBuckets; ++bucket) \
    for (struct Thread* each = threads[bucket]; each; each = each->next)

static void let_go(struct Thread* thread, int signal);

static void drop(struct Thread* thread) {
  struct Process* process = thread->process;
  if (thread->tid == guest) release_guest();
  *place_of(thread->tid) = thread->next;
  free(thread);
  if (process && --process->threads == 0) {
    free(process);
  } else if (process && process->threads == 1 && process->is_leaving) {
    EACH_THREAD(last) {
      if (last->process == process && last->leaves_last) return let_go(last, 0);
    }
  }
}

static void let_go(struct Thread* thread, int signal) {
  if (thread->tid == guest) release_guest();
  ptrace(PTRACE_DETACH, thread->tid, NULL, (void*)(long)signal);
  drop(thread);
}

static void resume(struct Thread* thread, int signal) {
  if (thread->process->is_leaving) return let_go(thread, signal);
  if (thread->process->is_recorded && thread->tid == guest) release_guest();
  ptrace(thread->process->is_recorded ? PTRACE_CONT : PTRACE_SYSCALL, thread->tid, NULL,
         (void*)(long)signal);
}

// Lets a whole process go, this thread last, so that it finds the others free.
static void leave(struct Thread* thread, const char* why) {
  if (why) emit('o', thread->process->pid, why);
  if (thread->process->threads == 1) return let_go(thread, 0);
  thread->process->is_leaving = thread->leaves_last = 1;
  EACH_THREAD(other) {
    if (other->process == thread->process && other != thread) {
      ptrace(PTRACE_INTERRUPT, other->tid, NULL, NULL);
    }
  }
}

static void log_standard_output(struct Thread* thread) {
  char path[kPathRoom];
  if (path_of_fd(thread->tid, 1, path) && is_pipe(path)) emit('1', thread->process->pid, path);
}

static void log_texts(char kind, pid_t pid, const char* name) {
  char path[64];
  size_t size;
  snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
  char* data = read_whole(path, &size);
  if (kind == 'V') {
    uint64_t hash = hash_of(data, size);
    emit_number('E', pid, hash);
    if (has(&environments, hash)) size = 0;
    add(&environments, hash);
  }
  for (size_t at = 0; at < size; at += strlen(data + at) + 1) emit(kind, pid, data + at);
  free(data);
}

static void started_program(struct Thread* thread) {
  static const char* const debuggers[] = {"strace", "ltrace", "gdb", "cuda-gdb", "lldb", "rr"};
  struct Process* process = thread->process;
  char program[kPathRoom], folder[kPathRoom];
  unsigned long former = 0;
  ptrace(PTRACE_GETEVENTMSG, thread->tid, NULL, &former);
  if ((pid_t)former != thread->tid && *place_of((pid_t)former)) {
    thread->call = (*place_of((pid_t)former))->call;
    drop(*place_of((pid_t)former));
  }
  link_in_proc(thread->tid, "exe", program);
  link_in_proc(thread->tid, "cwd", folder);
  emit('X', process->pid, program);
  emit('C', process->pid, folder);
  log_texts('A', process->pid, "cmdline");
  log_texts('V', process->pid, "environ");
  if (thread->call.kind == 'X') took(process, 'r', thread->call.path);
  took(process, 'r', program);
  log_standard_output(thread);
  for (int fd = 0; fd < kTrackedFds; ++fd) forget_fd(process, (uint64_t)fd);
  const char* name = basename(program);
  process->asks_nothing = process->is_recorded = 0;
  process->needs_no_ring = !strncmp(name, "node", 4) || !strcmp(name, "cmake") ||
                           !strcmp(name, "ctest") || !strcmp(name, "cpack");
  for (size_t i = 0; i < sizeof debuggers / sizeof *debuggers; ++i) {
    if (!strcmp(name, debuggers[i])) return leave(thread, "it is a debugger");
  }
  resume(thread, 0);
}

static uint64_t clone_flags(const struct Thread* thread) {
  uint64_t flags = thread->call.number == SYS_clone ? thread->call.arguments[0] : 0;
  if (thread->call.number == 435)
    peek(thread->tid, thread->call.arguments[0], &flags, 8);  // clone3
  return flags;
}

static int is_thread_of(const struct Thread* parent, pid_t tid) {
  if (!parent->process->is_recorded) return (clone_flags(parent) & CLONE_THREAD) != 0;
  return syscall(SYS_tgkill, parent->process->pid, tid, 0) == 0;
}

static struct Process* new_process(pid_t pid, pid_t parent) {
  struct Process* process = need(calloc(1, sizeof *process));
  emit_number('P', process->pid = pid, (unsigned)parent);
  return process;
}

static void forked(struct Thread* parent) {
  unsigned long tid = 0;
  if (ptrace(PTRACE_GETEVENTMSG, parent->tid, NULL, &tid) == 0) {
    struct Thread* child = thread_for((pid_t)tid);
    int is_thread = is_thread_of(parent, child->tid);
    child->process = is_thread ? parent->process : new_process(child->tid, parent->process->pid);
    child->process->is_recorded = parent->process->is_recorded;
    ++child->process->threads;
    if (child->has_stopped) resume(child, 0);
  }
  resume(parent, 0);
}

static int gains_rights(const char* program) {
  struct stat status;
  return stat(program, &status) == 0 && geteuid() != 0 && status.st_mode & (S_ISUID | S_ISGID);
}

static void at_call(struct Thread* thread) {
  struct CallInfo info;
  struct Call* call = &thread->call;
  if (syscall(SYS_ptrace, kGetCallInfo, thread->tid, sizeof info, &info) < 0) {
    return errno == ESRCH ? (void)0 : leave(thread, "this kernel is older than Linux 5.3");
  }
  if (!native_arch) native_arch = info.arch;
  if (info.arch != native_arch) return leave(thread, "it is built for another architecture");
  if (info.op == kExit) on_return(thread->process, call, (long)info.number_or_result);
  if (info.op == kEntry) {
    call->number = (long)info.number_or_result;
    memcpy(call->arguments, info.arguments, sizeof call->arguments);
    on_entry(thread->process, thread->tid, call);
    if (call->number == SYS_close && (int)call->arguments[0] == kRecorderVouches &&
        getenv("BUILDKIT_TRACER")) {
      thread->process->is_recorded = 1;
    }
    if (call->number == SYS_exit_group) log_standard_output(thread);
    if (call->kind == 'X' && gains_rights(call->path)) return leave(thread, "it changes its user");
    if (call->number == SYS_ptrace && call->arguments[0] == PTRACE_TRACEME) {
      return leave(thread, "it runs under a debugger");
    }
    // So LeakSanitizer starts its check, when the program's own work is done.
    uint64_t own_tracer = CLONE_UNTRACED | CLONE_VM;
    if ((clone_flags(thread) & own_tracer) == own_tracer) return leave(thread, NULL);
  }
  keep_pace(thread->tid, &thread->pace, call->number);
  resume(thread, 0);
}

static void stopped(struct Thread* thread, int status) {
  int signal = WSTOPSIG(status), event = status >> 16;
  thread->has_stopped = 1;
  if (!thread->process) return;
  if (signal == (SIGTRAP | 0x80)) return at_call(thread);
  if (event == PTRACE_EVENT_EXEC) return started_program(thread);
  if (event == PTRACE_EVENT_STOP && signal != SIGTRAP && !thread->process->is_leaving) {
    ptrace(PTRACE_LISTEN, thread->tid, NULL, NULL);  // Stopped by job control.
  } else if (event && event != PTRACE_EVENT_STOP) {
    forked(thread);
  } else {
    resume(thread, event ? 0 : signal);
  }
}

static int follow(void) {
  for (;;) {
    int status;
    pid_t tid = waitpid(-1, &status, __WALL);
    if (tid < 0 && errno != EINTR) return 125;
    if (tid < 0) continue;
    struct Thread* thread = thread_for(tid);
    if (WIFSTOPPED(status)) {
      stopped(thread, status);
      continue;
    }
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (thread->process && thread->process->pid == tid) emit_number('Q', tid, (unsigned)code);
    drop(thread);
    if (tid == first) return code;
  }
}

// A terminal tells the command itself. Any other sender has told only us.
static void pass_on(int signal, siginfo_t* sender, void* unused) {
  (void)unused;
  if (sender->si_code <= 0) kill(first, signal);
}

static void read_settled(const char* path) {
  size_t size, folders = 0;
  char* data = read_whole(path, &size);
  for (size_t at = 0; at < size; at += strlen(data + at) + 1) {
    size_t length = strlen(data + at);
    add(&settled, hash_of(data + at, length));
    if (length > 2 && strchr(data + at + 1, '/') == data + at + length - 1 && folders < 3) {
      settled_folders[folders++] = need(strdup(data + at));
    }
  }
  free(data);
}

int main(int argc, char** argv) {
  static const int passed_on[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
  int gate[2];
  sigset_t blocked, usual;
  if (argc < 5 || !(log_file = fopen(argv[1], "ae")) || pipe2(gate, O_CLOEXEC)) {
    return perror("buildkit: cannot start the tracer"), 125;
  }
  fcntl(questions = atoi(argv[2]), F_SETFD, FD_CLOEXEC);
  sigemptyset(&blocked);
  for (size_t i = 0; i < 4; ++i) sigaddset(&blocked, passed_on[i]);
  sigprocmask(SIG_BLOCK, &blocked, &usual);
  if ((first = fork()) < 0) return perror("buildkit: cannot start the command"), 125;
  if (first == 0) {
    char nothing;
    close(gate[1]);
    while (read(gate[0], &nothing, 1) < 0 && errno == EINTR) continue;
    sigprocmask(SIG_SETMASK, &usual, NULL);
    execvp(argv[4], argv + 4);
    fprintf(stderr, "%s: %s\n", argv[4], strerror(errno));
    _exit(errno == ENOENT ? 127 : 126);
  }
  struct sigaction action = {.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO | SA_RESTART};
  for (size_t i = 0; i < 4; ++i) sigaction(passed_on[i], &action, NULL);
  sigprocmask(SIG_SETMASK, &usual, NULL);
  signal(SIGXFSZ, SIG_IGN);
  prepare_for_guests();
  read_settled(argv[3]);
  long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                 PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC;
  int is_traced = ptrace(PTRACE_SEIZE, first, NULL, (void*)options) == 0;
  if (is_traced) {
    (thread_for(first)->process = new_process(first, 0))->threads = 1;
    ptrace(PTRACE_INTERRUPT, first, NULL, NULL);
  }
  close(gate[1]);
  int status = follow();
  release_guest();
  EACH_THREAD(left) {
    if (left->process) emit('o', left->process->pid, "it was still running when the command ended");
  }
  if (is_traced && !ferror(log_file)) emit('Z', 0, "");
  fclose(log_file);
  return status;
}
