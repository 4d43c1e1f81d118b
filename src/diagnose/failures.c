#include "diagnose/failures.h"

#include "core/offline.h"

#include <stddef.h>

#define SIGNS(...) ((const struct sign[]){__VA_ARGS__, {0}})

#define OURS "\nOr use fabuild's flash_attn, "
#define BY_INIT ": fabuild init --gpu NAME && fabuild build"
#define FOR_GLIBC(version)                                                                         \
    "Build for the node's glibc, which \"getconf GNU_LIBC_VERSION\" prints there. That is "        \
    "target.glibc in a manifest: fabuild init --gpu NAME --glibc " version " && fabuild build"

const struct failure failures[] = {
    /* Loading a binary. */
    {.id = "glibc-too-old",
     .cause =
         "[{binary}|A binary] needs [glibc {need}|a newer glibc], and this machine has [{glibc}|an "
         "older one]. It was built on a newer system, and glibc cannot be swapped.",
     .fix = "[{?bound}--nv bound this library of the host into an older image, so nothing needs "
            "rebuilding. Use an image whose glibc is as new as the host's, or leave the GL "
            "libraries out of nvliblist.conf.|" FOR_GLIBC("{glibc}") "|" FOR_GLIBC("VERSION") "]",
     .signs =
         SIGNS({.pattern = "GLIBC_{#need}' not found (required by /{bound=.singularity.d}/libs/"},
               {.pattern = "GLIBC_{#need}' not found (required by {binary})"},
               {.pattern = "flash_attn*GLIBC_{#need}' not found", .in_warning = true},
               {.pattern = "GLIBC_{#need}*not found"}, {.pattern = "GLIBC_ABI_DT_RELR' not found"},
               {.pattern = "version GLIBC_{#need} not defined in file"})},

    {.id = "libstdcxx-too-old",
     .cause = "[{binary}|A binary] needs [{family}_{need},|a function] from the libstdc++ of [GCC "
              "{symbol_gcc} or later|a newer GCC]. The one that was loaded is older.",
     .fix = "Ship the libstdc++.so.6 of [GCC {symbol_gcc} or later|the GCC that built it] with it, "
            "and put its folder first on LD_LIBRARY_PATH. In a conda environment: conda install -c "
            "conda-forge libstdcxx-ng" OURS "which needs no libstdc++" BY_INIT,
     .signs =
         SIGNS({.pattern = "{family=GLIBCXX|CXXABI}_{#need}' not found (required by {binary})"},
               {.pattern = "{family=GLIBCXX|CXXABI}_{#need}*not found"},
               {.pattern = "undefined symbol: {=_ZSt28__throw_bad_array|_ZNSt15__exception_ptr}"})},

    {.id = "cuda-library-shadowed",
     .cause = "An older CUDA library was loaded in place of the one that came with torch, and "
              "lacks [what CUDA {major}.{minor} added|a function]. A site's CUDA module on "
              "LD_LIBRARY_PATH usually does this.",
     .fix = "Run \"module unload cuda cudnn\", or take CUDA's folders out of LD_LIBRARY_PATH; "
            "torch brings "
            "its own libraries.[ If you need the module, load CUDA {major}.{minor} or later.]",
     .signs =
         SIGNS({.pattern = "cuDNN version incompatibility"},
               {.pattern = "symbol*__nvJitLink*_{#major}_{#minor}"},
               {.pattern = "undefined symbol: {=cublas|cudnn|cusparse|cusolver|cupti|nccl|nvrtc}"},
               {.pattern = "symbol {=cublas|cudnn|cusparse|cusolver|cuda}* not defined in file"},
               {.pattern = "undefined symbol: *, version lib{=cud|cublas|cusparse|nvJit}"})},

    {.id = "torch-abi",
     .cause = "The extension was compiled for another torch than the one installed[ ({torch})], or "
              "for its other C++ string ABI[: the missing symbol belongs to "
              "_GLIBCXX_USE_CXX11_ABI={string_abi}]. A wheel's name can be wrong about both.",
     .fix =
         "See what is installed: fabuild doctor --python python\nRebuild against that torch: "
         "FLASH_ATTENTION_FORCE_BUILD=TRUE pip install --force-reinstall --no-deps --no-cache-dir "
         "--no-build-isolation flash-attn" OURS "which does not link to torch" BY_INIT,
     .signs =
         SIGNS({.pattern = "flash_attn*undefined symbol: _Z{=NK|N}{=3c10|2at}{symbol}",
                .in_warning = true},
               {.pattern = "undefined symbol: _Z{=NK|N|TIN|TVN}{=3c10|2at|5torch|6caffe2}{symbol}"},
               {.pattern = "undefined symbol: {=c10|at|torch}::"})},

    {.id = "cuda-library-missing",
     .cause = "[The linker cannot find lib{linked}.so. The toolkit is only partly installed, or "
              "conda keeps it in lib, and torch looks in lib64|{library} is not on the library "
              "path. The binary was built for CUDA {library_cuda}, which this environment does not "
              "have|{library} is not on the library path. The binary was built for a CUDA release, "
              "which this environment does not have][; its torch is for CUDA {torch_cuda}].",
     .fix = "[{?linked}Set CUDA_HOME to a whole toolkit, or add that library's folder to "
            "LIBRARY_PATH.|Install a build for the CUDA major that torch.version.cuda names, or a "
            "torch for CUDA {library_cuda}.|Install a build for the CUDA major that "
            "torch.version.cuda names, or a torch for the binary's.]" OURS
            "which needs only the driver" BY_INIT,
     .signs = SIGNS(
         {.pattern =
              "cannot find "
              "-l{linked^cudart|cudadevrt|curand|cublas|cudnn|cufft|cusparse|cusolver|nvrtc}"},
         {.pattern = "{library^libcudart|libcublas|libcudnn|libcusparse|libcusolver|"
                     "libcufft|libcurand|libcupti|libcufile|libnvrtc|libnvJitLink|"
                     "libnccl.|libc10_cuda|libtorch_cuda}: cannot open shared object"})},

    {.id = "noexec",
     .cause = "[{binary}|A library] could not be mapped as code. Either its file system is mounted "
              "noexec, or \"ulimit -v\" leaves too little address space.",
     .fix = "Look for noexec in: findmnt -T [{binary}|FILE]\nIf it is there, move the files, and "
            "TMPDIR, to another file system. If not, raise ulimit -v, or run in a job.",
     .signs = SIGNS({.pattern = "{binary}: failed to map segment from shared object"},
                    {.pattern = "failed to map segment"})},

    {.id = "bad-interpreter",
     .cause = "A script's first line names [{interpreter}|an interpreter], which cannot be run. "
              "The environment was moved or deleted, that line is longer than the kernel reads "
              "(127 bytes before Linux 5.1), or it ends in a Windows CR.",
     .fix = "Make the environment again where it will stay, under a short path. Until then, name "
            "the interpreter yourself: python -m pip, python SCRIPT. For a CR, run dos2unix on the "
            "script.",
     .signs = SIGNS({.pattern = "{interpreter}: bad interpreter"}, {.pattern = "bad interpreter: "},
                    {.pattern = "cannot execute: required file not found"})},

    {.id = "libpython-missing",
     .cause = "This Python needs {library}, which is not on the library path. Its environment was "
              "made from a site's module, or from a Python that is gone.",
     .fix = "Load the same Python module in the job, or add its lib folder to LD_LIBRARY_PATH.",
     .signs = SIGNS({.pattern = "{library^libpython}: cannot open shared object"})},

    {.id = "python-home",
     .cause = "Python cannot find its standard library. A site's module set PYTHONHOME for another "
              "Python, or the one under this virtual environment is gone.",
     .fix = "Run \"unset PYTHONHOME\" or \"module purge\". If that does not help, make the "
            "environment again.",
     .signs = SIGNS(
         {.pattern =
              "Fatal Python error: *{=init_fs_encoding|the locale encoding|encodings module}"},
         {.pattern = "No module named 'encodings'"})},

    {.id = "illegal-instruction",
     .cause = "The code was built for another CPU than this node's, usually by -march=native on "
              "the login node.",
     .fix = "Build for the oldest CPU among the nodes, or on such a node, and clear "
            "~/.cache/torch_extensions.",
     .signs = SIGNS({.pattern = "Illegal instruction"}, {.pattern = "SIGILL{=)|:|,}"})},

    {.id = "numpy-abi",
     .cause = "A module that was built for NumPy 1, such as torch before 2.3, met NumPy 2.",
     .fix = "Require \"numpy<2\", or a later release of that module.",
     .signs = SIGNS({.pattern = "compiled using NumPy 1.x cannot"},
                    {.pattern = "_ARRAY_API not found", .in_warning = true},
                    {.pattern = "numpy.dtype size changed"},
                    {.pattern = "RuntimeError: Numpy is not available", .vague = true})},

    {.id = "torchvision-mismatch",
     .cause =
         "torchvision is of another torch release or CUDA build, so its operators did not load.",
     .fix = "Install the two together, from one index: torch 2.N goes with torchvision 0.(N+15).",
     .signs = SIGNS({.pattern = "operator torchvision::*does not exist"},
                    {.pattern = "Could not run 'torchvision::"},
                    {.pattern = "Couldn't load custom C++ ops"},
                    {.pattern = "PyTorch and torchvision were compiled with different"},
                    {.pattern = "module 'torchvision' has no attribute 'extension'"})},

    {.id = "flash-attn-api",
     .cause =
         "The caller was written for another release of flash-attn. 2.0 renamed the *_unpadded_* "
         "functions to *_varlen_*, and since 2.7 unpad_input returns five values.",
     .fix = "Change the call, or pin the release that the caller expects.",
     .signs = SIGNS({.pattern = "cannot import name '*' from 'flash_attn"},
                    {.pattern = "flash_attn_*() got an unexpected keyword"},
                    {.pattern = " values to unpack (expected {=4|5}", .after = "unpadding"})},

    {.id = "flash-attn-extension-missing",
     .cause = "{extension} is a build of its own under upstream's csrc. Neither flash-attn's wheel "
              "nor fabuild's has it.",
     .fix = "Turn off the model's fused option that needs it, or build that folder of upstream's "
            "sources.",
     .signs =
         SIGNS({.pattern = "No module named "
                           "'{extension=dropout_layer_norm|rotary_emb|fused_dense_lib|xentropy_"
                           "cuda_lib|fused_softmax_lib|ft_attention}'"},
               {.pattern = "Error: {extension=dropout_layer_norm|fused_dense} is not installed"})},

    /* Running on a GPU. */
    {.id = "no-gpu",
     .cause = "The process sees no GPU or no driver: this is a login node, a job that asked for no "
              "GPU, or a container that was started without --nv.",
     .fix = "Run it in a job with --gres=gpu:1, give a container --nv, and look at "
            "CUDA_VISIBLE_DEVICES. libcuda.so.1 comes with the driver, and no CUDA package "
            "supplies it.",
     .signs = SIGNS({.pattern = "lib{=cuda|nvidia-ml}.so.1: cannot open shared object"},
                    {.pattern = "couldn't communicate with the NVIDIA driver"},
                    {.pattern = "0 active drivers ("},
                    {.pattern = "Found no NVIDIA driver on your system"},
                    {.pattern = "No CUDA GPUs are available"},
                    {.pattern = "only supported with GPUs, no GPUs found"},
                    {.pattern = "no CUDA-capable device is detected", .vague = true})},

    {.id = "libcuda-missing",
     .cause = "The build links with -lcuda, as Triton's launcher does. The node has only "
              "libcuda.so.1, or ldconfig does not list its folder.",
     .fix = "Make a folder with a link named libcuda.so to the driver's libcuda.so.1, and name it "
            "in TRITON_LIBCUDA_PATH and LIBRARY_PATH. That needs no root.",
     .signs = SIGNS({.pattern = "libcuda.so cannot found"}, {.pattern = "cannot find -lcuda$"},
                    {.pattern = "cannot find -lcuda:"})},

    {.id = "driver-mismatch",
     .cause = "The libcuda that was loaded does not go with the node's kernel driver. It is often "
              "a compat copy in a container, or on LD_LIBRARY_PATH.",
     .fix = "Take cuda/compat off LD_LIBRARY_PATH. If nvidia-smi fails too, the driver was updated "
            "under the node: tell the administrators.",
     .signs = SIGNS({.pattern = "unsupported display driver / cuda driver", .in_warning = true},
                    {.pattern = "forward compatibility was attempted", .in_warning = true},
                    {.pattern = "Driver/library version mismatch"},
                    {.pattern = "CUDA_ERROR_{=SYSTEM_DRIVER_MISMATCH|COMPAT_NOT_SUPPORTED}"})},

    {.id = "torch-cpu-only",
     .cause = "This torch is a build without CUDA.",
     .fix = "Install a CUDA build. With conda on a login node, set CONDA_OVERRIDE_CUDA first, or "
            "it chooses the one for CPUs.",
     .signs = SIGNS({.pattern = "Torch not compiled with CUDA enabled"},
                    {.pattern = "'torch._C' has no attribute '_cuda_setDevice'"})},

    {.id = "no-kernel-image",
     .cause = "The binary holds no code for this GPU's SM[, {gpu_sm}]: it was compiled for others.",
     .fix = "[{?gpu_sm}|Ask the node for its SM: nvidia-smi --query-gpu=compute_cap "
            "--format=csv\n]Build with that SM in the list: fabuild init --arch [{our_gpu_sm}|SM] "
            "&& fabuild build\nTo see which SMs a binary or a wheel has: fabuild audit FILE. If "
            "torch's own operations fail too, it is torch that lacks the SM.",
     .signs = SIGNS(
         {.pattern = "no kernel image is available", .in_warning = true},
         {.pattern = "cudaErrorNoKernelImageForDevice"},
         {.pattern = "CUDA_ERROR_NO_BINARY_FOR_GPU"},
         {.pattern = "is not compatible with the current PyTorch install", .in_warning = true})},

    {.id = "gpu-too-old",
     .cause = "This build of FlashAttention needs [{generation}|Ampere] or a later generation, and "
              "the GPU[ (SM {gpu_sm})] is older.",
     .fix =
         "fabuild has a target for a T4 or an RTX 20 (SM 7.5, fp16 only), and for every later GPU: "
         "fabuild init --arch [{our_gpu_sm}|SM] && fabuild build\nNone fits a V100 (7.0) or older: "
         "there, use torch's scaled_dot_product_attention (attn_implementation=\"sdpa\").",
     .signs = SIGNS({.pattern = "only supports {generation=Ampere|Hopper} GPUs"},
                    {.pattern = "Expected is_sm{=80|8x|90} || is_sm"})},

    {.id = "driver-too-old",
     .cause =
         "The NVIDIA driver[ ({driver})] is older than the CUDA toolkit that built this code[ "
         "({cuda}, whose PTX needs driver {own_driver})].[ It knows CUDA up to {driver_cuda}.]",
     .fix =
         "Ship a cubin for this GPU's SM, not PTX: a cubin loads on any driver of its CUDA major. "
         "Or use a toolkit, and a torch, for [CUDA {driver_cuda}|the CUDA version that nvidia-smi "
         "shows] or older. Fatbins made with --compress-mode need driver 550.\nfabuild chooses to "
         "fit: fabuild init --gpu NAME --driver [{driver}|VERSION] && fabuild build",
     .signs = SIGNS({.pattern = "device kernel image is invalid"},
                    {.pattern = "ptx input, line*Unsupported .version"},
                    {.pattern = "PTX was compiled with an unsupported", .in_warning = true},
                    {.pattern = "driver on your system is too old (found version {#driver_number}",
                     .in_warning = true},
                    {.pattern = "driver version is insufficient", .in_warning = true},
                    {.pattern = "cudaError{=UnsupportedPtxVersion|InsufficientDriver}"},
                    {.pattern = "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"})},

    {.id = "triton-compiler",
     .cause = "Triton compiles a small C launcher on the node where it runs, and this node has no "
              "C compiler, one as old as GCC 4.8, or no Python headers.",
     .fix = "Take a compiler along in the job's environment (conda install -c conda-forge gcc), or "
            "load one (module load gcc), and set CC to it. A bundle carries one if its manifest "
            "sets python.compiler.",
     .signs = SIGNS({.pattern = "/{=cuda_utils|__triton_launcher}.c:{#}*error"},
                    {.pattern = "/main.c:*error: *{=C99 mode|stdatomic.h}"},
                    {.pattern = "Failed to find C compiler", .in_warning = true},
                    {.pattern = "/main.c:*Python.h: No such file"})},

    /* Running on several GPUs and nodes. */
    {.id = "gpu-rank-mismatch",
     .cause = "A node has more ranks than GPUs that they can see, or two ranks chose the same one.",
     .fix = "Ask for as many GPUs as tasks, and choose the GPU by the local rank. Start torchrun "
            "from one task on each node: --ntasks-per-node=1",
     .signs = SIGNS({.pattern = "Duplicate GPU detected"}, {.pattern = "invalid device ordinal"},
                    {.pattern = "device >= 0 && device < num_gpus"})},

    {.id = "port-in-use",
     .cause = "The rendezvous port is taken: by another job on the node, or by a launcher that was "
              "started once for each GPU.",
     .fix = "Derive the port from the job: MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000)). Start "
            "torchrun once on each node.",
     .signs = SIGNS({.pattern = "ddress already in use", .in_warning = true})},

    {.id = "nccl-network",
     .cause = "NCCL or gloo chose a network interface over which the nodes cannot reach each "
              "other, or found none.",
     .fix = "Set NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME to the cluster's interface, such as "
            "ib0. NCCL_DEBUG=INFO shows the choice.",
     .signs = SIGNS({.pattern = "o socket interface found"},
                    {.pattern = "NCCL WARN*onnect*{=No route to host|Network is unreachable}"},
                    {.pattern = "socket{=Start|Poll}Connect: *Connect to", .vague = true},
                    {.pattern = "NCCL WARN*onnect*{=failed|returned|exceeded}", .vague = true},
                    {.pattern = "Gloo connectFullMesh failed", .vague = true})},

    {.id = "shared-cache",
     .cause = "Several nodes write one cache, usually Triton's, on a network file system.",
     .fix = "Set TRITON_CACHE_DIR, TORCHINDUCTOR_CACHE_DIR and TORCH_EXTENSIONS_DIR to a folder on "
            "each node's own disk.",
     .signs = SIGNS({.pattern = "Stale file handle"},
                    {.pattern = "{=No such file or directory|Directory not empty|File "
                                "exists|resource busy}: '*{=/.|/}triton/cache/"})},

    {.id = "slurm-refused",
     .cause = "Slurm refused the request: [{?account}it needs another account or QOS.|{?policy}it "
              "is over one of the site's limits.|no node of that partition has this GRES, feature "
              "or size.]",
     .fix = "[{?account}See yours with \"sacctmgr show assoc user=$USER\", and give "
            "--account.|{?policy}See the limits with \"sacctmgr show qos\" and \"sinfo -l\", and "
            "ask for less time or fewer jobs.|See what there is with \"sinfo -o '%P %G %f'\" or "
            "\"fabuild probe --no-submit\", and name the partition.]",
     .signs = SIGNS(
         {.pattern = "error: *Invalid {account=account|qos}"},
         {.pattern = "error: *{policy=Job violates accounting|Requested time limit is invalid}"},
         {.pattern = "Batch job submission failed: {=Invalid|Requested|Node count|More proc|No "
                     "partition|Memory}"},
         {.pattern = "Unable to allocate resources: {=Invalid|Requested|Node count|More proc|No "
                     "partition}"})},

    /* Running out of something. These come before the compiler errors that they cause. */
    {.id = "shm-full",
     .cause = "/dev/shm is full, or small. It is memory, so moving TMPDIR or a cache does nothing.",
     .fix =
         "See \"df -h /dev/shm\". Remove stale files there, ask for more memory (for a container, "
         "--shm-size), or use fewer loader workers. NCCL_SHM_DISABLE=1 is the last resort.",
     .signs = SIGNS({.pattern = "/dev/shm/*No space left"},
                    {.pattern = "{=failed to extend|creating shared memory segment} /dev/shm/"},
                    {.pattern = "NCCL WARN Call to posix_fallocate failed"},
                    {.pattern = "workers are out of shared memory"},
                    {.pattern = "insufficient shared memory (shm)"},
                    {.pattern = "file </torch_*No space left"})},

    {.id = "memlock-limit",
     .cause = "InfiniBand could not pin memory, because \"ulimit -l\" is low inside the job. The "
              "node is not out of memory.",
     .fix = "Put \"ulimit -l unlimited\" in the job, or give srun --propagate=NONE, so that the "
            "login node's limit is left behind. Check it with: srun bash -c 'ulimit -l'",
     .signs = SIGNS({.pattern = "ibv_{=reg_mr|create_cq|create_qp}*Cannot allocate memory"},
                    {.pattern = "Call to ibv_{=reg_mr|create_cq|create_qp} failed$"})},

    {.id = "gpu-out-of-memory",
     .cause = "The GPU's memory is full, not the node's, so --mem does nothing for it.",
     .fix = "Use a smaller batch, activation checkpointing or a larger GPU. Look for other "
            "processes with nvidia-smi.",
     .signs =
         SIGNS({.pattern = "CUDA {=out|error: out} of memory"},
               {.pattern = "Cuda failure*'out of memory'"}, {.pattern = "CUDA_ERROR_OUT_OF_MEMORY"},
               {.pattern = "CUBLAS_STATUS_ALLOC_FAILED", .vague = true})},

    {.id = "file-limit",
     .cause = "The limit on open files was reached, often by a loader's workers.",
     .fix = "Put \"ulimit -n hard\" in the job, use fewer workers, or call "
            "torch.multiprocessing.set_sharing_strategy(\"file_system\").",
     .signs =
         SIGNS({.pattern = "Too many open files"}, {.pattern = "received 0 items of ancdata"})},

    {.id = "time-limit",
     .cause = "The scheduler ended the job at its time limit. With none given, that is the "
              "partition's or the queue's default.",
     .fix = "Raise the limit (--time), or use a partition for longer jobs. fabuild compile goes on "
            "where it was.",
     .signs = SIGNS({.pattern = "DUE TO TIME LIMIT"}, {.pattern = "PBS: job killed: walltime"},
                    {.pattern = "TERM_RUNLIMIT"})},

    {.id = "disk-full",
     .cause = "The file system that holds [{path}|the build's files] is full, or you are over a "
              "quota on it. A quota on the number of files shows the same way.",
     .fix = "See which: df -h [{folder}|$TMPDIR .], df -i, quota -s. Then point TMPDIR, "
            "PIP_CACHE_DIR and FABUILD_CACHE at scratch storage.",
     .signs = SIGNS({.pattern = "No space left on device: '{path}"},
                    {.pattern = "Disk quota exceeded: '{path}"},
                    {.pattern = "{path^/}{=: |': }No space left on device"},
                    {.pattern = "{path^/}{=: |': }Disk quota exceeded"},
                    {.pattern = "o space left on device"}, {.pattern = "isk quota exceeded"})},

    {.id = "process-limit",
     .cause = "No more processes or threads could be started. Login nodes limit them for each "
              "user, while build tools and OpenBLAS start one for every core that they see.",
     .fix = "Size the workers from \"ulimit -u\": a compile job takes about four processes, and "
            "threads count too. Try MAX_JOBS=2 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1, or build "
            "in a job.",
     .signs = SIGNS(
         {.pattern = "{=fork|spawn|pthread_create|hread creation}*Resource temporarily unavail"},
         {.pattern = "{=C|c}annot fork"}, {.pattern = "can't start new thread"},
         {.pattern = "pthread_create failed"},
         {.pattern = "BlockingIOError: *Resource temporarily unavailable", .vague = true})},

    {.id = "out-of-memory",
     .cause = "A process ran out of memory, or was killed for using too much. Upstream flash-attn "
              "takes 4 to 6 GB for each compile job[, and this build ran {jobs} at once], and "
              "sizes the build by the whole machine, not by your share of it.",
     .fix = "Run fewer jobs: MAX_JOBS=2 NVCC_THREADS=1 for pip, -j 1 for fabuild compile. If one "
            "job is too much, check ulimit -v, or build in a job with more memory: srun --mem=16G",
     .signs = SIGNS(
         {.pattern = "exceeded memory limit*being killed"},
         {.pattern = "Exceeded job memory limit$"}, {.pattern = "TERM_MEMLIMIT"},
         {.pattern = "PBS: job killed: {=mem|vmem}"},
         {.pattern = "Killed signal terminated program"}, {.pattern = "Killed (program "},
         {.pattern = "{=oom-|oom_}kill event"}, {.pattern = "Out {=Of Memory|of memory: Kill}"},
         {.pattern = "virtual memory exhausted"}, {.pattern = "out of memory allocating"},
         {.pattern = "{=LLVM ERROR|atastrophic error}: out of memory"},
         {.pattern = "Memory allocation failure"},
         {.pattern = "Cannot allocate memory", .vague = true},
         {.pattern = "what():  std::bad_alloc", .vague = true},
         {.pattern = "Killed$", .unless = "cancelled", .vague = true},
         {.pattern = "line {#}: *{#} Killed", .unless = "cancelled", .vague = true},
         {.pattern = "died due to signal 9", .unless = "cancelled", .vague = true},
         {.pattern = "[code=137]", .unless = "cancelled", .vague = true},
         {.pattern = "{=code:|code|Error|status} 137$", .unless = "cancelled", .vague = true})},

    /* Compiling. */
    {.id = "cuda-torch-mismatch",
     .cause =
         "nvcc is of CUDA [{cuda}|one major release], but torch was built with "
         "[{torch_cuda}|another]. torch builds extensions only with an nvcc of its own CUDA major.",
     .fix = "Point CUDA_HOME at a toolkit of [CUDA {torch_cuda_major}, best {torch_cuda}|the major "
            "that torch.version.cuda names]." OURS "which works with torch for any CUDA" BY_INIT,
     .signs = SIGNS({.pattern = "Installed CUDA version {#cuda} does not match the version torch "
                                "was compiled with {#torch_cuda}"},
                    {.pattern = "CUDA version ({#cuda}) mismatches"},
                    {.pattern = "mismatches the version that was used"})},

    {.id = "nvcc-missing",
     .cause = "The build found no CUDA toolkit. The driver and torch's wheels do not include nvcc.",
     .fix = "Load a toolkit[ of CUDA {torch_cuda_major}] (module load cuda), and set CUDA_HOME to "
            "the folder above its bin/nvcc. DeepSpeed needs both in the job too." OURS
            "for which it fetches a pinned toolkit, without root" BY_INIT,
     .signs = SIGNS({.pattern = "CUDA_HOME does not exist"},
                    {.pattern = "but nvcc was not found", .in_warning = true},
                    {.pattern = "CUDA_HOME environment variable is not set"},
                    {.pattern = "No such file or directory: '*nvcc'"},
                    {.pattern = "nvcc: {=not found|command not found|No such file}"})},

    {.id = "cuda-too-old",
     .cause = "The first nvcc or ptxas on PATH is too old for this code[, which needs CUDA "
              "{least_cuda}]. torch's own CUDA does not count.",
     .fix = "See \"nvcc -V\". Load a newer toolkit of torch's CUDA major, and set CUDA_HOME and "
            "PATH to it.",
     .signs = SIGNS({.pattern = "only supported on CUDA {#least_cuda} and above"},
                    {.pattern = "Unsupported .version {#}; current version"})},

    {.id = "path-space",
     .cause = "A path with a space in it was split into two words.",
     .fix =
         "Build under a path with no space, and keep CUDA_HOME and the environment under one too.",
     .hint = "move the project, or make its .fabuild a link to a path with no space",
     .signs = SIGNS({.pattern = "A single input file is required for a non-link phase"},
                    {.pattern = "Command '/* */nvcc*exit status 127"},
                    {.pattern = "/bin/sh: *{= /|: /}*: {=not found|No such file}",
                     .after = "nvcc_call",
                     .vague = true})},

    {.id = "submodule-missing",
     .cause = "{header} is in the CUTLASS submodule, which is empty. The sources came as a zip, or "
              "setup.py could not clone it with no network.",
     .fix = "Clone with --recursive where there is a network, or use the source package from PyPI, "
            "which holds it.",
     .signs = SIGNS({.pattern = "error: {header^cute/|cutlass/}: No such file"})},

    {.id = "python-headers-missing",
     .cause = "This Python has no headers, as a system's has none without its -dev package.",
     .fix = "Make the environment again from a conda or module Python, which needs no root.",
     .signs = SIGNS({.pattern = "error: {=Python|pyconfig}.h: No such file"})},

    {.id = "build-tool-missing",
     .cause = "The build needs [{tool}|a tool], which this environment or PATH lacks.",
     .fix = "pip install packaging setuptools wheel psutil ninja; then build with "
            "--no-build-isolation. ninja must be on PATH on every node that compiles.",
     .hint = "add [{tool}|it] to the \"build_requires\" of a recipe for that package",
     .signs = SIGNS({.pattern = "No module named '{tool=packaging|setuptools|wheel|psutil|ninja}'"},
                    {.pattern = "{tool=Ninja} is required to load"},
                    {.pattern = "No such file or directory: '{tool=ninja}'"},
                    {.pattern = "invalid command 'bdist_{tool=wheel}'"})},

    {.id = "cuda-headers-missing",
     .cause =
         "The compiler cannot find {header}, so the CUDA toolkit is only partly installed. A torch "
         "extension needs the runtime's headers, and those of cuBLAS, cuSPARSE and cuSOLVER.",
     .fix =
         "Set CUDA_HOME to a whole toolkit. In a conda environment: conda install -c conda-forge "
         "cuda-cudart-dev cuda-cccl libcublas-dev libcusparse-dev libcusolver-dev" OURS
         "for which it fetches all that is needed" BY_INIT,
     .hint = "load a whole toolkit, or set \"toolchain.from\" to \"conda-forge\"",
     .signs = SIGNS({.pattern = "error: "
                                "{header^cuda.h|cuda_|cuda/|cublas|cusparse|cusolver|curand|crt/"
                                "|nv/|thrust/|cub/}: No such file"})},

    {.id = "cxx-headers-missing",
     .cause = "The GCC that nvcc picked[ ({gcc})] has no C++ part[, so <{header}> is missing]. "
              "nvcc takes the first gcc on PATH.",
     .fix =
         "Install the g++ of the same version, or name a whole compiler: "
         "NVCC_PREPEND_FLAGS='-ccbin /path/to/g++'" OURS "for which it fetches its own GCC" BY_INIT,
     .hint = "install the g++ of that GCC, or set \"toolchain.from\" to \"conda-forge\"",
     .signs = SIGNS({.pattern = "error: "
                                "{header=cstddef|cstdint|cstdlib|cstdio|cstring|cmath|cassert|"
                                "climits|new|utility|type_traits|limits|memory|string|vector|"
                                "iostream|algorithm|bits/c++config.h}: No such file"},
                    {.pattern = "{=cannot execute|error trying to exec}*cc1plus"})},

    {.id = "torch-missing",
     .cause =
         "[{?isolated}The build imports torch, but ran in an isolated environment, which hides the "
         "torch that you installed.|This Python cannot import torch. If pip was building a "
         "package, its build isolation hid torch; if not, torch is not installed here.]",
     .fix = "Install torch first, then: pip install --no-build-isolation flash-attn" OURS
            "which builds without torch" BY_INIT,
     .hint = "add torch to \"python.requirements\", then run: fabuild fetch",
     .signs = SIGNS({.pattern = "No module named 'torch'"}, {.pattern = "No module named torch$"})},

    {.id = "arch-unsupported",
     .cause = "This nvcc[ (CUDA {cuda})] cannot build for [SM {sm}|{arch}].[ That SM came with "
              "CUDA {first_cuda}][, and went with {dropping_cuda}|{?first_cuda} and is in every "
              "later release][{?first_cuda}.| No CUDA release that fabuild knows has it.]",
     .fix = "[Use a CUDA from {first_cuda} to before {dropping_cuda}, or take|Use CUDA "
            "{first_cuda} or later, or take|Take] that SM out of the list: "
            "TORCH_CUDA_ARCH_LIST=8.0 for torch, FLASH_ATTN_CUDA_ARCHS=80 for upstream.[\nfabuild "
            "picks a CUDA to fit: fabuild init --arch {our_sm} && fabuild build]",
     .hint = "[{?dropping_cuda}|set \"toolchain.cuda\" to {first_cuda} or later, or ]take that SM "
             "out of \"target.sm\"",
     .signs = SIGNS({.pattern = "Unsupported gpu architecture '{arch}"},
                    {.pattern = "Value '{arch}' is not defined for option 'gpu-"},
                    {.pattern = "Unknown CUDA arch ({arch})"})},

    {.id = "arch-undetected",
     .cause = "No SM was named, so torch asked the GPUs for theirs, and this machine has none. "
              "Upstream ignores, without a word, any FLASH_ATTN_CUDA_ARCHS but 80, 90, 100 and "
              "120: 8.0 is not one.",
     .fix = "Name the SM in both spellings: TORCH_CUDA_ARCH_LIST=8.0 FLASH_ATTN_CUDA_ARCHS=80" OURS
            "which builds with no GPU" BY_INIT,
     .signs = SIGNS({.pattern = "IndexError", .after = "asking_gpu"})},

    {.id = "gcc-too-new",
     .cause = "The host compiler[, GCC {gcc},] is newer than [CUDA {cuda}|this nvcc] accepts[: its "
              "limit is GCC {max_gcc}].",
     .fix = "Use [a GCC from 9 to {max_gcc}|an older GCC, but at least 9], by setting CC, CXX and "
            "NVCC_PREPEND_FLAGS='-ccbin /path/to/g++'.[ A later GCC needs at least CUDA "
            "{next_cuda}.]" OURS "for which it fetches a pair that fits" BY_INIT,
     .hint = "set \"toolchain.gcc\" to [{max_gcc} or less|an older GCC], then run: fabuild fetch",
     .signs = SIGNS(
         {.pattern = "gcc versions later than {#max_gcc}"}, {.pattern = "unsupported GNU version"},
         {.pattern = "({#gcc}) is greater than the maximum required version by CUDA {#cuda}"})},

    {.id = "gcc-too-old",
     .cause =
         "[GCC {gcc} is too old for this code.|The compiler failed on this code, as old releases "
         "of GCC do; the log does not name its version.] torch extensions need GCC 9 or later.",
     .fix = "Load a GCC from 9 [to {max_gcc}|on] (module load gcc), and set CC and CXX to it." OURS
            "for which it fetches its own GCC" BY_INIT,
     .hint = "set \"toolchain.gcc\" to a later GCC, then run: fabuild fetch",
     .signs = SIGNS({.pattern = "too old version of GCC"}, {.pattern = "We need GCC {#} or later"},
                    {.pattern = "({#gcc}) is less than the minimum required version by CUDA"},
                    {.pattern = "unrecognized command{= |-}line option*-std={=c|gnu}++{=14|17|20}"},
                    {.pattern = "internal compiler error", .unless = "modern_gcc", .vague = true})},

    {.id = "glibc-too-new",
     .cause =
         "This system's glibc declares {function}, as [CUDA {cuda}|this CUDA]'s headers do, and "
         "the two clash. glibc 2.41 breaks CUDA up to 12.9, and glibc 2.42 breaks 13.0 too.",
     .fix = "Compile against an older sysroot, or with CUDA 13.1 or later.\nfabuild fetches such a "
            "sysroot: fabuild init --gpu NAME --glibc 2.28 && fabuild build",
     .hint = "set \"toolchain.from\" to \"conda-forge\", then run: fabuild fetch",
     .signs = SIGNS({.pattern = "previous function \"{function^cospi|sinpi|rsqrt}"},
                    {.pattern = "{function^cospi|sinpi|rsqrt}*has a different exception specifi"})},

    /* Installing. */
    {.id = "wheel-unsupported",
     .cause = "The wheel's tags do not fit this Python, glibc, CPU or system.",
     .fix = "Compare its name with \"python -V\" and \"getconf GNU_LIBC_VERSION\", and take one "
            "that fits. torch from 2.7 needs glibc 2.28.",
     .signs = SIGNS({.pattern = "is not a supported wheel on this platform"},
                    {.pattern = "has no wheels with a matching"},
                    {.pattern = "or wheel for the current platform"})},

    {.id = "version-not-found",
     .cause = "No index that was given has [{package}|that version] for this Python and glibc. A "
              "+cuXXX build of torch is only on PyTorch's own index.",
     .fix = "Name that index with --extra-index-url, or drop the suffix. Otherwise choose among "
            "the versions that the log lists.",
     .signs =
         SIGNS({.pattern = "No matching distribution found for {package}", .unless = "retried"},
               {.pattern = "find a version that satisfies the requirement {package}",
                .unless = "retried"},
               {.pattern = "Because there is no version of {package}"})},

    {.id = "conda-cuda-undetected",
     .cause = "conda's solver looks for a driver on this machine, and a login node has none.",
     .fix =
         "Set CONDA_OVERRIDE_CUDA to the CUDA version that nvidia-smi shows on the compute nodes.",
     .signs = SIGNS({.pattern = "__cuda*is missing on the system"},
                    {.pattern = "nothing provides __cuda"})},

    {.id = "cross-device",
     .cause = "A file was renamed from one file system to another[, starting at {path}], which "
              "Linux does not allow. Upstream's setup.py does so with the wheel that it downloads.",
     .fix =
         "Keep TMPDIR and pip's cache on one file system, or run: pip install --no-cache-dir ...",
     .signs = SIGNS({.pattern = "Invalid cross-device link: '{path}"},
                    {.pattern = "nvalid cross-device link"})},

    {.id = "tls-untrusted",
     .cause = "The server's certificate is not signed by an authority that this program trusts. A "
              "proxy that inspects TLS is the usual reason.",
     .fix = "Get your site's CA bundle, and set SSL_CERT_FILE, CURL_CA_BUNDLE, REQUESTS_CA_BUNDLE, "
            "PIP_CERT and CONDA_SSL_VERIFY to it. Do not turn the check off.",
     .signs = SIGNS({.pattern = "certificate verify failed", .in_warning = true},
                    {.pattern = "CERTIFICATE_VERIFY_FAILED", .in_warning = true},
                    {.pattern = "SSL certificate problem"},
                    {.pattern = "server certificate verification failed"},
                    {.pattern = "SSL peer certificate or SSH remote key was not OK"},
                    {.pattern = "invalid peer certificate"})},

    {.id = "no-network",
     .cause = "A download failed, because this machine cannot reach [{host}|the server]. [{?hub}A "
              "model or a data set is fetched at run time.|Upstream's setup.py downloads in the "
              "middle of the build, even from a local source tree.]",
     .fix = "[{?hub}Download it on the login node into an HF_HOME that the nodes share, and set "
            "HF_HUB_OFFLINE=1 in the job.|Download on a node with a network, through https_proxy "
            "if your site has one. FLASH_ATTENTION_FORCE_BUILD=TRUE stops upstream's download." OURS
            "where only fetch needs a network" BY_INIT "]",
     .hint = OFFLINE_HINT,
     .signs = SIGNS(
         {.pattern = "We couldn't connect to '*{hub=load}"},
         {.pattern =
              "{=unreachable|Max retries|timed out|name resolution}*thrown while {hub=requesting}"},
         {.pattern =
              "cannot find the requested files in the {hub=cached path|local cache|disk cache}"},
         {.pattern = "Couldn't reach *on the {hub=Hub}"}, {.pattern = "urlopen error"},
         {.pattern = "Could{= not|n't} resolve host: {host}"},
         {.pattern = "Failed to connect to {host} port"},
         {.pattern = "Failed to establish a new connection", .in_warning = true},
         {.pattern = "Retrying (Retry(total=0", .in_warning = true},
         {.pattern = "after connection broken by", .in_warning = true},
         {.pattern = "Remote end closed connection without response"},
         {.pattern = "CondaHTTPError: HTTP 000"},
         {.pattern = "Temporary failure in name resolution", .vague = true})},

    {.id = "windows-path",
     .cause = "A path is longer than the 260 characters that Windows allows by default. CUTLASS, "
              "which upstream includes, has very deep folders.",
     .fix = "Build in a short folder such as C:\\b, with TMP set to one too. Or allow long paths: "
            "git config --global core.longpaths true, and LongPathsEnabled in the registry.",
     .signs =
         SIGNS({.pattern = "Filename too long"}, {.pattern = "filename or extension is too long"},
               {.pattern = "Windows Long Path support"})},

    {.id = "windows-toolchain",
     .cause = "[The linker cannot find {library}: its folder is not in LIB.|MSVC does not provide "
              "{macro} as GCC does.|{?dll}A DLL that the extension needs is not on the search "
              "path, or is for another torch or CUDA.|MSVC is missing, or is a release that this "
              "CUDA or this code does not take.]",
     .fix =
         "Work in the \"x64 Native Tools\" prompt of a Visual Studio that your CUDA supports, with "
         "%CUDA_PATH%\\bin in PATH, %CUDA_PATH%\\lib\\x64 in LIB, and "
         "DISTUTILS_USE_SDK=1.[{?macro} Define _USE_MATH_DEFINES, and include <cmath>.]\nOr build "
         "on Linux or in WSL, with no MSVC: fabuild init --gpu NAME --os windows && fabuild build",
     .signs = SIGNS({.pattern = "error LNK{=1181|1104}*'{library}"}, {.pattern = "error LNK1181"},
                    {.pattern = "identifier \"{macro=INFINITY|M_LOG2E|M_PI}\" is undefined"},
                    {.pattern = "{dll=DLL} load failed"},
                    {.pattern = "unsupported Microsoft Visual Studio"},
                    {.pattern = "Microsoft Visual C++ {#} or greater is required"},
                    {.pattern = "Cannot find compiler 'cl.exe'"}, {.pattern = ": error C2975"})},
    {0},
};
