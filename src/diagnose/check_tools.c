/* The compilers and clients on this machine. Its own compilers matter to fabuild only when a
 * manifest asks for them; otherwise what is wrong with them is a note for those who use pip. */
#include "diagnose/check.h"

#include "core/path.h"
#include "core/version.h"
#include "diagnose/inference.h"
#include "store/sources/conda.h"
#include "store/toolchain.h"
#include "target/compat.h"

#define NOT_OURS "; fabuild fetches its own"

/* The one that torch would build an extension with. */
static const char *find_nvcc(struct arena *arena)
{
    const char *home = str_env("CUDA_HOME") ? str_env("CUDA_HOME") : str_env("CUDA_PATH");
    return home ? path_join(arena, home, "bin/nvcc") : proc_find(arena, "nvcc");
}

static void check_nvcc(struct doctor *doctor)
{
    const char *nvcc = find_nvcc(doctor->arena);
    const char *version = nvcc ? toolchain_nvcc_version(doctor->arena, nvcc) : NULL;
    const struct cuda_release *release = version ? compat_cuda(version) : NULL;
    doctor->nvcc_version = version;
    if (!version) {
        doctor_add(doctor, DOCTOR_NOTE, "nvcc", "%s %s", nvcc ? nvcc : "none",
                   nvcc ? "does not run" : "on PATH");
        doctor_fix(doctor, "to build with pip, set CUDA_HOME to a CUDA toolkit" NOT_OURS);
    } else if (release && release->broken_glibc &&
               version_compare(doctor->machine.glibc, release->broken_glibc) >= 0) {
        doctor_add(doctor, DOCTOR_NOTE, "nvcc", "%s, whose headers clash with glibc %s's", version,
                   doctor->machine.glibc);
        doctor_fix(doctor, "to build with pip, use CUDA 13.1 or later" NOT_OURS);
    } else {
        doctor_add(doctor, DOCTOR_OK, "nvcc", "%s, at %s", version, nvcc);
    }
}

/* A gcc can be installed without its C++ compiler or headers, and nvcc needs both. */
static bool compiles_cxx(struct arena *arena, const char *gcc)
{
    const char *argv[] = {gcc, "-E", "-x", "c++", "-include", "cstddef", "/dev/null", NULL};
    struct proc_result result;
    return proc_check(arena, &(struct proc_spec){.argv = argv, .timeout_s = 60}, &result,
                      IGNORE_ERROR);
}

static void check_gcc(struct doctor *doctor)
{
    const char *gcc = proc_find(doctor->arena, "gcc");
    const char *version = gcc ? toolchain_gcc_version(doctor->arena, gcc) : NULL;
    const struct cuda_release *cuda =
        doctor->nvcc_version ? compat_cuda(doctor->nvcc_version) : NULL;
    int major = version ? version_part(version, 0) : 0;
    const char *fault = NULL;
    if (major < TORCH_MIN_GCC)
        fault = "is too old for torch extensions";
    else if (cuda && major > cuda->max_gcc)
        fault = str_format(doctor->arena, "is too new for CUDA %s", cuda->version);
    else if (!compiles_cxx(doctor->arena, gcc))
        fault = "has no C++ part";

    if (!fault) {
        doctor_add(doctor, DOCTOR_OK, "gcc", "%s, at %s", version, gcc);
        return;
    }
    if (gcc)
        doctor_add(doctor, DOCTOR_NOTE, "gcc", "%s%s%s %s", version ? version : "",
                   version ? " at " : "", gcc, fault);
    else
        doctor_add(doctor, DOCTOR_NOTE, "gcc", "none on PATH");
    doctor_fix(doctor, "to build with pip, load a gcc and g++ from %d %s" NOT_OURS, TORCH_MIN_GCC,
               cuda ? str_format(doctor->arena, "to %d", cuda->max_gcc) : "on");
}

static void check_system_toolchain(struct doctor *doctor)
{
    struct lock lock = lock_for(doctor->manifest);
    struct toolchain toolchain;
    struct error err;
    if (toolchain_open(doctor->arena, &lock, &toolchain, &err))
        doctor_add(doctor, DOCTOR_OK, "toolchain", "the pins are met by %s and %s", toolchain.nvcc,
                   toolchain.cxx);
    else
        doctor_add_error(doctor, DOCTOR_ERROR, "toolchain", &err);
}

/* Only a warning: a cache that is already filled needs no client. */
static void check_conda(struct doctor *doctor)
{
    const char *client;
    struct error err;
    if (conda_find_client(doctor->arena, &client, &err))
        doctor_add(doctor, DOCTOR_OK, "conda", "%s",
                   str_ends(client, ".py") ? "none on PATH; fetch gets py-rattler with pip"
                                           : client);
    else
        doctor_add_error(doctor, DOCTOR_WARNING, "conda", &err);
}

static void check_slurm(struct doctor *doctor)
{
    const char *sbatch = proc_find(doctor->arena, "sbatch");
    doctor_add(doctor, sbatch ? DOCTOR_OK : DOCTOR_NOTE, "slurm", "%s",
               sbatch ? sbatch : "no sbatch on PATH");
    if (sbatch)
        return;
    if (proc_find(doctor->arena, "bsub"))
        doctor_fix(doctor, "there is a bsub, so for jobs give: --scheduler lsf");
    else if (proc_find(doctor->arena, "qsub"))
        doctor_fix(doctor, "there is a qsub, so for jobs give: --scheduler %s",
                   proc_find(doctor->arena, "qconf") ? "sge" : "pbs");
    else
        doctor_fix(doctor, "only --slurm needs it; on a cluster, try: module load slurm");
}

void doctor_check_tools(struct doctor *doctor)
{
    check_nvcc(doctor);
    check_gcc(doctor);
    if (doctor->manifest && str_eq(doctor->manifest->toolchain.from, FROM_SYSTEM))
        check_system_toolchain(doctor);
    else
        check_conda(doctor);
    check_slurm(doctor);
}
