#include "gpu/devices.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <memory>
#include <mutex>

#include "field/limbs_host.hpp"
#include "support/error.hpp"
#include "support/parallel.hpp"

#if GROTH16_CUDA
#include "gpu/probe.hpp"
#include "gpu/runtime.hpp"
#endif

namespace g16 {
namespace {

struct Obstacle {
  std::string cause, fix;
};

#if GROTH16_CUDA

std::string arch_names() {
  std::string names;
  for (const int arch : gpu::compiled_archs())
    names += text(names.empty() ? "" : ", ", "sm_", arch);
  return names;
}

cudaDeviceProp properties_of(int device) {
  cudaDeviceProp properties;
  gpu::check(cudaGetDeviceProperties(&properties, device));
  return properties;
}

int arch_of(const cudaDeviceProp& gpu) { return 10 * gpu.major + gpu.minor; }

int device_count() {
  int count = 0;
  return gpu::succeeded(cudaGetDeviceCount(&count)) ? count : 0;
}

// Returns the GPU's name if it can run our kernels, and else says why not.
std::string try_device(uint32_t device, Obstacle& obstacle) {
  int count = 0, driver = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (!gpu::succeeded(status)) {
    cudaDriverGetVersion(&driver);
    obstacle = {driver == 0 ? "no NVIDIA driver is installed"
                            : text("no usable GPU: ", cudaGetErrorString(status)),
                "check `nvidia-smi` and CUDA_VISIBLE_DEVICES"};
    return {};
  }
  if (device >= uint32_t(count)) {
    obstacle = {text("there is no GPU ", device, " among the ", count, " visible"),
                "choose another"};
    return {};
  }
  try {
    const cudaDeviceProp properties = properties_of(device);
    const gpu::DeviceScope scope(device);
    const cudaError_t probed = gpu::probe_kernel_image();
    if (gpu::succeeded(probed)) return text("GPU ", device, " is ", properties.name);
    obstacle = {
        text("GPU ", device, " (", properties.name, ", sm_", arch_of(properties),
             ") cannot run this build for ", arch_names(), ": ", cudaGetErrorString(probed)),
        text("run `buildkit build --arch ", arch_of(properties), "`")};
  } catch (const Error& error) {
    obstacle = {text("GPU ", device, " cannot be used: ", error.cause), error.fix};
  }
  return {};
}

void describe_devices(JsonObject& report) {
  std::vector<JsonObject> devices;
  for (int i = 0; i < device_count(); ++i) {
    const cudaDeviceProp gpu = properties_of(i);
    devices.push_back(JsonObject()
                          .set("index", i)
                          .set("name", gpu.name)
                          .set("arch", arch_of(gpu))
                          .set("memory", gpu.totalGlobalMem));
  }
  report.set("archs", gpu::compiled_archs()).set("devices", devices);
}

#else

std::string try_device(uint32_t, Obstacle& obstacle) {
  obstacle = {"no CUDA was compiled into this build",
              "install nvcc (the extra `[cuda]` has it) and run `buildkit build`"};
  return {};
}

void describe_devices(JsonObject& report) {
  report.set("archs", std::vector<int>{}).set("devices", std::vector<JsonObject>{});
}

#endif

// By us, or by the program that we are part of.
bool is_driver_loaded() {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver != nullptr) dlclose(driver);
  return driver != nullptr;
}

// What allocate_host has handed out. Never destroyed: the runtime may be gone by then.
std::mutex blocks_mutex;
auto& blocks = *new std::map<void*, std::shared_ptr<void>>;

}  // namespace

BackendChoice choose_backend(const g16_options& options) {
  if (options.backend == G16_BACKEND_CPU) return {false, "the CPU was asked for"};
  if (options.backend != G16_BACKEND_AUTO && options.backend != G16_BACKEND_CUDA) {
    throw bad_input("", text("there is no backend number ", options.backend),
                    "pass a G16_BACKEND_ value");
  }
  Obstacle obstacle{"the GPU has failed, and this process cannot use it again",
                    "start the process again"};
  const std::string usable = device_lost() ? "" : try_device(options.device, obstacle);
  if (!usable.empty()) return {true, usable};
  if (options.backend == G16_BACKEND_AUTO) return {false, obstacle.cause};
  throw Error(device_lost() ? G16_FAULT : G16_UNAVAILABLE, "the CUDA backend", obstacle.cause,
              obstacle.fix + ", or use `--backend cpu`");
}

BackendChoice choose_backend(const g16_options& options, double cpu_ms) {
  constexpr double kCudaStartMs = 350;  // Its context, our kernels' code, and its end at exit.
  const bool gpu_named = options.device != 0 || options.device_memory != 0;
  if (kCudaCompiled && options.backend == G16_BACKEND_AUTO && !gpu_named && cpu_ms < kCudaStartMs &&
      access("/dev/nvidiactl", F_OK) == 0 && !is_driver_loaded()) {
    return {false, "the CPU finishes so little work before CUDA would have started", true};
  }
  return choose_backend(options);
}

void provoke_device_fault(uint32_t device) {
  g16_options options{};
  options.backend = G16_BACKEND_CUDA;
  options.device = device;
  choose_backend(options);
#if GROTH16_CUDA
  const gpu::DeviceScope scope(device);
  gpu::check(gpu::provoke_fault());
#endif
  throw Error(G16_FAULT, "the GPU", "an illegal write went unnoticed", "check `nvidia-smi`");
}

void require_cuda(const BackendChoice& choice, const char* what) {
  if (choice.cuda) return;
  throw bad_input("", text(what, " lies on a GPU, and the backend is the CPU: ", choice.reason),
                  "copy it to the host, or use the CUDA backend");
}

JsonObject describe_machine() {
  const BackendChoice choice = choose_backend(g16_options{});
  std::vector<std::string> backends{"cpu"};
  if (choice.cuda) backends.insert(backends.begin(), "cuda");
  JsonObject report;
  report.set("cuda_compiled", kCudaCompiled)
      .set("backends", backends)
      .set("auto", JsonObject().set("backend", choice.name()).set("reason", choice.reason))
      .set("cpu", JsonObject().set("threads", thread_count()).set("adx", host_limbs::kHasAdx));
  describe_devices(report);
  return report;
}

void* allocate_host(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  std::shared_ptr<void> owner(memory, [bytes](void* mapped) { munmap(mapped, bytes); });
#if GROTH16_CUDA
  if (device_count() > 0) owner = gpu::pin(std::move(owner), bytes);
#endif
  const std::lock_guard lock(blocks_mutex);
  blocks[memory] = std::move(owner);
  return memory;
}

void free_host(void* memory) {
  std::unique_lock lock(blocks_mutex);
  const auto block = blocks.extract(memory);
  lock.unlock();
}

#if !GROTH16_CUDA  // Else in runtime.cpp.
void copy_from_device(uint32_t, void*, const void*, size_t, void*) {
  require_cuda(choose_backend(g16_options{}), "the data");
}
bool device_lost() { return false; }
DeviceUsage device_usage() { return {}; }
void reset_device_peak() {}
void start_busy_clock(uint32_t) {}
double stop_busy_clock() { return 0; }
#endif

}  // namespace g16
