/* A manifest's Python side: requirements, recipes, and which torch fits. */
#include "core/file.h"
#include "project/lock.h"
#include "project/torch.h"
#include "support/unit.h"

#include <string.h>

#define HASH "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
#define OLD_NODES "'sm': '8.0', 'glibc': '2.17'"
#define NEW_NODES "'sm': '8.0', 'glibc': '2.28'"
#define EXTENSION "{'name': 'Ext_1', 'kind': 'python', 'build_requires': ['torch<2.10']}"

static struct manifest manifest;

/* Tests write ' for ". */
static void put(const char *path, const char *text)
{
    assert_ok(file_write_text(path, str_replace(arena, text, "'", "\""), &err));
}

static bool load(const char *target, const char *python, const char *rest)
{
    put("m.json",
        str_format(arena,
                   "{'name': 'n', 'target': {%s}, 'toolchain': {'cuda': '12.8', 'gcc': '12'},"
                   " 'python': {'version': '3.12', %s}, %s}",
                   target, python, rest));
    return manifest_load(arena, "m.json", &manifest, &err);
}

static bool load_file(const char *requirements)
{
    put("r.txt", requirements);
    return load(NEW_NODES, "'requirements': 'r.txt'", "");
}

static const char *summary(const struct requirement_list *list)
{
    struct strvec words = {0};
    for (const struct requirement *at = list->items; at && at->name; at++)
        vec_push(arena, &words,
                 str_format(arena, "%s%s%s%s", at->name, at->specifier, at->location ? "@" : "",
                            at->conditional ? "?" : ""));
    return strvec_join(arena, &words, " ");
}

START_TEST(requirements_are_read_as_people_write_them)
{
    static const char *const cases[][2] = {
        {"\xef\xbb\xbf"
         "Foo_Bar.baz\r\n\r\n  b == 1.0  # why\r\n# c \\\r\nd",
         "foo-bar-baz b==1.0 d"},
        {"a[x, y] (>=1, <2) ; python_version < '3.13'\rb~=1.4.post1\xc2\xa0",
         "a>=1,<2? b~=1.4.post1"},
        {"a==1 \\\n  --hash=sha256:" HASH " \\\n  --hash sha256:" HASH "\n  # via b\nb \\",
         "a==1 b"},
        {"a[x] @ "
         "https://example.org/f.zip#sha256=0\nhttps://example.org/B_c-1.0%2Bx-py3-none-any.whl",
         "a@ b-c@"},
        {"./my wheels/a-b-1.0.tar.gz[x]\nc-2-py3-none-any.whl ; os_name == 'posix'", "a-b@ c@?"},
        {"git+https://example.org/r.git#egg=flash_attn", "flash-attn@"},
        {"", ""},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        assert_ok(load_file(cases[i][0]));
        ck_assert_str_eq(summary(&manifest.python.requirements), cases[i][1]);
    }
    put("base.pip", "a");
    assert_ok(load(NEW_NODES, "'requirements': ['base.pip', 'zope.interface', 'r.txt']", ""));
    ck_assert_str_eq(summary(&manifest.python.requirements), "a zope-interface");
    assert_ok(load_file(""));
    assert_ok(file_write("r.txt",
                         "\xff\xfe"
                         "a\0\r\0\n\0b\0",
                         10, 0666, &err));
    assert_ok(manifest_load(arena, "m.json", &manifest, &err));
    ck_assert_str_eq(summary(&manifest.python.requirements), "a b");
}
END_TEST

START_TEST(options_and_other_files_are_followed)
{
    put("sub/more.txt",
        "b\n-c../pins.txt\n-f wheels --pre\n--extra-index-url=https://example.org/x");
    put("sub/wheels/.keep", "");
    put("pins.txt", "c<2");
    assert_ok(load_file("a\n-r 'sub/more.txt'\n-i https://example.org/i\n--no-binary b"));
    const struct manifest_python *python = &manifest.python;
    ck_assert_str_eq(summary(&python->requirements), "a b");
    ck_assert_str_eq(python->requirements.items[1].where, "sub/more.txt:1");
    ck_assert_str_eq(summary(&python->constraints), "c<2");
    ck_assert_str_eq(strvec_join(arena, &python->pip_options, "|"), "--pre|--no-binary b");
    ck_assert_str_eq(python->find_links.items[0], "sub/wheels");
    ck_assert_str_eq(python->index_url, "https://example.org/i");

    const char *normal = manifest_to_json(arena, &manifest);
    assert_ok(manifest_read(arena, "m.json", normal, strlen(normal), &manifest, &err));
    ck_assert_str_eq(manifest_to_json(arena, &manifest), normal);
    assert_ok(load(NEW_NODES, "'index_url': 'file:///mine', 'requirements': 'r.txt'", ""));
    ck_assert_str_eq(python->index_url, "file:///mine");
    assert_ok(load_file("--extra-index https://example.org/a\n--find=/a"));
    ck_assert_str_eq(python->extra_index_urls.items[0], "https://example.org/a");
    ck_assert_str_eq(python->find_links.items[0], "/a");
    assert_ok(load_file("-f /b\n-f /a\n-f /b\n-f /c\n-f /a"));
    ck_assert_str_eq(strvec_join(arena, &python->find_links, " "), "/b /a /c");
}
END_TEST

START_TEST(folders_and_repositories_are_taken_as_people_write_them)
{
    static const char *const cases[][2] = {
        {"-e .", "."},
        {"--editable=.[a,b]", ".[a,b]"},
        {"-e lib", "./lib"},
        {"-e ./lib[x] ; os_name == 'posix'", "./lib[x] ; os_name == \"posix\""},
        {"mine[x] @ lib", "./lib[x]"},
        {"-e file:.", "."},
        {"-r lib/r.txt", "./lib/."},
        {"-r docs/r.txt", "."},
        {"-e git+ssh://git@example.org/a.git@v1#egg=a", "git+ssh://git@example.org/a.git@v1#egg=a"},
    };
    put("setup.py", "");
    put("lib/pyproject.toml", "");
    put("lib/r.txt", "-e .");
    put("docs/r.txt", "-e .");
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        assert_ok(load_file(cases[i][0]));
        ck_assert_str_eq(manifest.python.requirements.items[0].text, cases[i][1]);
    }
    ck_assert_str_eq(manifest.python.requirements.items[0].git, "ssh://git@example.org/a.git");
    ck_assert_str_eq(manifest.python.requirements.items[0].ref, "v1");
    ck_assert(!load(NEW_NODES, "'requirements': 'r.txt', 'extras': 'x'", ""));
    ck_assert_ptr_nonnull(strstr(err.what, "no project to choose from"));
}
END_TEST

static bool load_environment(const char *text)
{
    put("sub/environment.yml", text);
    return load(NEW_NODES, "'requirements': 'sub/environment.yml'", "");
}

static const char *texts_of(const struct requirement_list *list)
{
    struct strvec texts = {0};
    vec_each (line, list)
        vec_push(arena, &texts, line->text);
    return strvec_join(arena, &texts, "|");
}

START_TEST(an_environment_file_fills_conda_and_pip)
{
    static const char *const cases[][3] = {
        {"- python=3.12\n- pip=23\n- ffmpeg >=7 # why\n- conda-forge::openmpi",
         "ffmpeg >=7|openmpi", ""},
        {"  - a\r\n  -\r\n  - pip:\r\n    - b[c]==1\r\n    - -r file:r.txt\r\n", "a",
         "b[c]==1|beside"},
        {" [a, {pip: [b]}]\ndependencies: [c]", "a|c", "b"},
        {"- pytorch::pytorch=2.6=*cuda*\n- pytorch-cuda=12.4\n- nvidia/label/x::cuda-toolkit", "",
         "torch==2.6.*"},
        {"- pytorch-gpu 2.6.0 cuda*\n- torchvision\n- flash-attn", "",
         "torch==2.6.0|torchvision|flash-attn"},
        {"- pytorch >=2.4, <2.7\n- triton 3.*\n- xformers=*=cuda*", "",
         "torch>=2.4,<2.7|triton==3.*|xformers"},
        {"- sqlite=3.45=h_0\n- cuda-python", "sqlite=3.45=h_0|cuda-python", ""},
        {"- _libgcc_mutex=0.1=main\n- sqlite=3.45=h_0\n- six=1.16.0=py_1", "six=1.16.0", ""},
        {"- _libgcc_mutex=0.1=c\n- six=1.16.0=py_1\nchannels: [conda-forge]", "six=1.16.0=py_1",
         ""},
    };
    put("sub/r.txt", "beside");
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        assert_ok(load_environment(str_format(arena, "name: e\ndependencies:\n%s", cases[i][0])));
        ck_assert_str_eq(texts_of(&manifest.python.conda.specs), cases[i][1]);
        ck_assert_str_eq(texts_of(&manifest.python.requirements), cases[i][2]);
    }
    assert_ok(load(NEW_NODES, "'conda': ['ffmpeg', 'pytorch']", ""));
    ck_assert_str_eq(texts_of(&manifest.python.conda.specs), "ffmpeg");
    ck_assert_str_eq(texts_of(&manifest.python.requirements), "torch");
    assert_fails(load(NEW_NODES, "'conda': 'ffmpeg', 'mode': 'wheelhouse'", ""), "only wheels");
}
END_TEST

START_TEST(a_bad_environment_file_names_its_line)
{
    static const char *const cases[][2] = {
        {"```yaml\ndependencies: [a]\n```", "Markdown's fence"},
        {"name: e", "has no \"dependencies:\""},
        {"", "has no \"dependencies:\""},
        {"dependencies:\n\t- a", "not valid YAML (line 2"},
        {"dependencies:\n- a\n- b: 1", "(sub/environment.yml:3)"},
        {"dependencies: &a [{pip: *a}]", "expected a package"},
        {"dependencies:\n- python=3.10",
         "requires Python ==3.10.*, not 3.12 (sub/environment.yml:2)"},
        {"dependencies:\n- bioconda::samtools", "another channel"},
        {"dependencies:\n- a\n  - b", "\"a - b\" is not a conda package"},
        {"dependencies:\n- --flag\n- pip:\n  - a\n  - b=1", "2 lines of the requirements"},
        {"dependencies:\n- pip:\n  - a\n  - b=1", "(sub/environment.yml:4)"},
        {"dependencies:\n- pytorch=2.6\n- pip:\n  - torch==2.5.1",
         "no version of torch meets both"},
        {"dependencies:\n<<<<<<< HEAD\n- a", "merge conflict"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        assert_fails(load_environment(cases[i][0]), cases[i][1]);
        ck_assert(err.usage);
    }
    assert_fails(
        load_environment(str_replace(arena, str_format(arena, "%*s", 10001, ""), " ", "[")),
        "limit of 10000");
}
END_TEST

START_TEST(interfaces_are_those_listed_or_required)
{
    static const char *const cases[][3] = {
        {"[]", "", "fa2"},
        {"[]", "'kernels': {'interfaces': 'fa4'}", "fa2 fa4"},
        {"['Flash_Attn_3 @ git+https://example.org/a.git']", "", "fa2 fa3"},
        {"['flash-attn-4==1', 'flash-attn-4==2']", "'kernels': {'interfaces': 'fa3'}",
         "fa2 fa3 fa4"},
        {"['flash-attn-3; python_version < \\'3.9\\'']", "", "fa2"},
        {"['flash-attn-3']", "'recipes': ['attention', 'three.json']", "fa2"},
    };
    put("three.json", "{'name': 'three', 'kind': 'python', 'package': 'flash-attn-3'}");
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        assert_ok(
            load(NEW_NODES, str_format(arena, "'requirements': %s", cases[i][0]), cases[i][1]));
        ck_assert_str_eq(strvec_join(arena, &manifest.kernels.interfaces, " "), cases[i][2]);
    }
    assert_fails(load(NEW_NODES, "", "'kernels': {'interfaces': 'fa5'}"), "fa2, fa3, fa4");
    assert_fails(load(NEW_NODES, "",
                      "'kernels': {'interfaces': 'fa3'}, 'recipes': ['attention', 'three.json']"),
                 "the recipe three and the interface fa3 both make flash-attn-3");
}
END_TEST

START_TEST(a_project_must_allow_the_python)
{
    put("pyproject.toml", "[tool.a]\nx = 1\n[project]\r\n  requires-python='<3.12' # old\r\n");
    assert_fails(load(NEW_NODES, "'requirements': 'pyproject.toml'", ""), "requires Python <3.12");
    put("pylock.toml", "lock-version = '1.0'\n[[packages]]\nrequires-python = '<3.12'\n");
    assert_ok(load(NEW_NODES, "'requirements': 'pylock.toml'", ""));
}
END_TEST

START_TEST(bad_requirements_name_their_line_and_the_fix)
{
    static const char *const cases[][2] = {
        {"a\n\ntorch=2.1", "is not a requirement (r.txt:3)"},
        {"torch numpy", "write one to a line"},
        {"torch==", "is not a requirement"},
        {"-e .", ". has no pyproject.toml or setup.py (r.txt:1)"},
        {"./lib[x]", "./lib does not exist"},
        {"a @ hg+https://example.org/a", "cannot be locked (r.txt:1)"},
        {"https://example.org/a.git", "git+URL@REF"},
        {"# platform: linux-64\na=1=h_0", "pip list --format=freeze"},
        {"a @ file:///croot/a_1/work", "pip list --format=freeze"},
        {"a --config-settings=x", "not an option that fabuild takes"},
        {"a --hash=md5:00", "--hash=sha256:HEX"},
        {"-r", "--requirement takes a value"},
        {"-r r.txt", "include each other"},
        {"-e .\na\nb=1\nc @ hg+https://example.org/c", "3 lines of the requirements are refused"},
        {"-e .\na\nb=1\nc @ hg+https://example.org/c", "cannot be locked (r.txt:4)"},
        {"<<<<<<< HEAD\na==1\n=======\na==2\n>>>>>>> b", "merge conflict"},
        {"# $ conda create --name <env> --file <this file>\na=1=h_0", "pip list --format=freeze"},
        {"name: e\r\ndependencies:\r\n- a=1", "describes a conda environment"},
        {"[project]\nname = 'a'", "give it that name"},
        {"version = 1\n[[package]]", "is a project's lock"},
        {"Package Version\n------- -------\na       1", "the table that pip list prints"},
        {"-r gone.txt", "No such file or directory (r.txt:1)"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        assert_fails(load_file(cases[i][0]), cases[i][1]);
        ck_assert(err.usage);
    }
    assert_fails(load_file(str_replace(arena, str_format(arena, "%*s", 100001, ""), " ", "\n")),
                 "limit of 100000 lines");
}
END_TEST

START_TEST(a_specifier_rules_out_only_whole_series)
{
    static const char *const allow[] = {"",        "==2.6",     "==2.6.1+cu118", "==2.*",  "~=2.5",
                                        "~=2.6.1", ">2.6",      ">=2.6.3",       "<2.6.1", "<=2.6",
                                        "!=2.6.0", "!=2.6.1.*", ">=2,<2.10",     "===odd"};
    static const char *const forbid[] = {"==2.60",  "==2",     "==1.*",  "~=2.7",
                                         "~=2.5.0", "~=1.5",   ">=2.10", "<2.6",
                                         "<=2.5.9", "!=2.6.*", "!=2.*",  ">=2,<2.6.0"};
    for (size_t i = 0; i < ARRAY_LEN(allow); i++)
        ck_assert_msg(specifier_allows_series(arena, allow[i], "2.6"), "%s", allow[i]);
    for (size_t i = 0; i < ARRAY_LEN(forbid); i++)
        ck_assert_msg(!specifier_allows_series(arena, forbid[i], "2.6"), "%s", forbid[i]);
}
END_TEST

START_TEST(a_torch_that_cannot_run_is_refused_with_one_that_can)
{
    static const char *const cases[][3] = {
        {OLD_NODES, "'torch==2.8.0'",
         "needs glibc 2.28, and the nodes have 2.17.\nThe newest that fits is torch==2.6.0"},
        {OLD_NODES, "'torch>=2.7'", "(m.json: python.requirements[0])"},
        {OLD_NODES, "'torch==2.6.0+cu126'", "On PyPI, the newest that does is torch==2.6.0"},
        {NEW_NODES ", 'driver': '550.54'", "'torch==2.11.0'",
         "needs driver 580.65.06, and the nodes have 550.54.\nThe newest that fits is torch==2.10"},
        {"'sm': '12.0', 'glibc': '2.28'", "'torch<2.8'",
         "CUDA 12.6, which has no code for SM 12.0"},
        {"'sm': '12.0', 'glibc': '2.17'", "'torch'", "No release of torch on PyPI fits"},
        {NEW_NODES ", 'driver': '535'", "'torch==2.15.0'", "CUDA 13.2, which needs driver 580"},
        {NEW_NODES, "'torch==2.1.2'", "no build for Python 3.12"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_fails(load(cases[i][0], str_format(arena, "'requirements': [%s]", cases[i][1]), ""),
                     cases[i][2]);
    assert_ok(load(NEW_NODES ", 'driver': '550'",
                   "'requirements': 'torch==2.11.0', 'index_url': 'file:///whl/cu126/'", ""));
    assert_ok(load(OLD_NODES, "'requirements': 'torch==2.8.0; os_name == \\'nt\\''", ""));
}
END_TEST

START_TEST(pip_is_steered_to_a_torch_that_fits)
{
    assert_ok(load(NEW_NODES, "", ""));
    ck_assert_str_eq(torch_constraint(arena, &manifest), "torch!=1.12.*,!=1.13.*,!=2.0.*,!=2.1.*");
    put("ext.json", EXTENSION);
    assert_ok(load(NEW_NODES, "", "'recipes': 'ext.json'"));
    assert_has(torch_constraint(arena, &manifest),
               "!=2.1.*,!=2.11.*,!=2.12.*,!=2.13.*,!=2.14.*,<2.15");
    assert_has(torch_advice(arena, &manifest), "torch==2.9.1");
}
END_TEST

START_TEST(markers_are_evaluated_for_the_target)
{
    static const char *const cases[][2] = {
        {"sys_platform == 'linux'", "yes"},
        {"platform_system!=\"Windows\" and platform_machine=='x86_64'", "yes"},
        {"'linux' in sys_platform", "yes"},
        {"platform_machine not in 'aarch64 arm64'", "yes"},
        {"python_version > '3.9'", "yes"},
        {"python_full_version >= '3.11.4'", "yes"},
        {"platform_release > '5' or os_name == 'posix'", "yes"},
        {"os_name == 'nt' and os_name == 'nt' or python_version <= '3.12'", "yes"},
        {"os_name == 'nt' and (os_name == 'nt' or python_version <= '3.12')", "no"},
        {"'3.12' > python_version", "no"},
        {"python_version == '3.11.*'", "no"},
        {"platform_release > '5' and sys_platform == 'darwin'", "no"},
        {"python_version == '3.*'", "unknown"},
        {"python_full_version < '3.12.4'", "unknown"},
        {"platform_release > '5'", "unknown"},
        {"(os_name == 'nt'", "unknown"},
        {"os_name == 'nt' but", "unknown"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        const char *line = str_format(arena, "a ; %s", cases[i][0]);
        assert_ok(load(NEW_NODES, "", ""));
        struct requirement a;
        assert_ok(requirement_parse(arena, line, "here", &a, &err));
        vec_push(arena, &manifest.python.requirements, a);
        struct requirement_list left = manifest_apply_markers(arena, &manifest).python.requirements;
        const char *got = !left.len ? "no" : left.items[0].conditional ? "unknown" : "yes";
        ck_assert_msg(str_eq(got, cases[i][1]), "%s: %s", line, got);
    }
}
END_TEST

START_TEST(a_package_states_its_cuda_by_name_or_version)
{
    static const char *const cases[][3] = {
        {"torch", "2.6.0+cu126", "12.6"},
        {"nvidia-cudnn-cu13", "9.13.0.50", "13"},
        {"nvidia-cuda-runtime", "13.0.96", "13.0"},
        {"nvidia-cublas", "13.1.0.3", "13.1"},
        {"cupy-cuda12x", "13.6.0", "12"},
        {"jax-cuda13-plugin", "0.7.2", "13"},
        {"ext", "2.2.4+cu12torch2.4cxx11abiFALSE", "12"},
        {"torch", "2.6.0+cpu", NULL},
        {"cucim", "25.10", NULL},
        {"nvidia-ml-py", "13.580.82", NULL},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        ck_assert_pstr_eq(torch_stated_cuda(arena, cases[i][0], cases[i][1]), cases[i][2]);
}
END_TEST

START_TEST(a_recipe_is_read_with_its_defaults)
{
    put("r/fix.patch", "");
    put("r/lib.json",
        "{'name': 'lib', 'kind': 'make', 'patches': 'fix.patch', 'env': {'A': ' {sm}', 'B': 1},"
        " 'commands': [['make', 'a b'], ['true']], 'sm': {'separator': ' ', 'replace': true}}");
    put("ext.json", EXTENSION);
    assert_ok(load(NEW_NODES, "",
                   "'recipes': ['r/lib.json', 'ext.json', 'Attention'],"
                   " 'sources': {'name': 'lib', 'url': 'file:///a', 'sha256': '" HASH "'}"));
    const struct recipe *lib = manifest_recipe_of_kind(&manifest, RECIPE_MAKE);
    ck_assert_str_eq(lib->source, "lib");
    ck_assert(file_exists(lib->patches.items[0].path) && lib->sm.replace);
    ck_assert_str_eq(strvec_join(arena, &lib->env, "|"), "A= {sm}|B=1");
    ck_assert_str_eq(lib->commands.items[0].items[1], "a b");
    ck_assert_str_eq(lib->sm.separator, " ");
    ck_assert_str_eq(manifest_recipe_for(&manifest, "ext-1")->name, "Ext_1");
}
END_TEST

START_TEST(bad_recipes_are_refused)
{
    static const char *const cases[][2] = {
        {"'kind': 'python', 'package': 'Flash_Attn'", "both make the package flash_attn"},
        {"'kind': 'make'", "needs the source \"r\""},
        {"'kind': 'make', 'package': 'a'", "only for a recipe of the kind \"python\""},
        {"'kind': 'make', 'commands': 'make all'", "a list of its words"},
        {"'kind': 'python', 'patches': ['gone']", "r.json: patches[0])"},
        {"'kind': 'python', 'env': {'A=B': ''}", "cannot be the name of a variable"},
        {"'kind': 'python', 'pakage': 'a'", "did you mean \"package\"?"},
        {"'kind': 'cmake'", "The choices are"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        put("r.json", str_format(arena, "{'name': 'r', %s}", cases[i][0]));
        assert_fails(load(NEW_NODES, "", "'recipes': ['attention', 'r.json']"), cases[i][1]);
        ck_assert(err.usage);
    }
}
END_TEST

START_TEST(the_cuda_compiler_brings_gcc_and_ninja)
{
    assert_ok(load(NEW_NODES, "'compiler': 'CUDA', 'requirements': ['a']", ""));
    ck_assert(manifest.python.compiler && manifest.python.nvcc);
    ck_assert_str_eq(summary(&manifest.python.requirements), "a ninja");
    ck_assert(strstr(manifest_to_json(arena, &manifest), "\"compiler\": \"cuda\""));
    manifest.toolchain.from = FROM_SYSTEM;
    ck_assert(!manifest_check(arena, &manifest, &err) && strstr(err.hint, FROM_CONDA_FORGE));

    assert_ok(load(NEW_NODES, "'compiler': true", ""));
    ck_assert(!manifest.python.nvcc && manifest.python.requirements.len == 0);
    ck_assert(!load(NEW_NODES, "'compiler': 'nvcc'", "") && strstr(err.what, "\"cuda\""));
}
END_TEST

static const char *staleness(const struct lock *lock, const char *target, const char *python)
{
    assert_ok(load(target, python, ""));
    struct lock want = lock_for(&manifest);
    return lock_differs(arena, lock, &want);
}

START_TEST(a_lock_goes_stale_only_with_what_it_depends_on)
{
    assert_ok(load(NEW_NODES, "'requirements': ['a', 'b']", ""));
    struct lock lock = lock_for(&manifest);
    put("r.txt", "b # why\n-i https://user:secret@example.org/mirror\na");
    ck_assert(!staleness(&lock, "'sm': '9.0', 'glibc': '2.28'",
                         "'requirements': 'r.txt', 'mode': 'wheelhouse'"));
    ck_assert(staleness(&lock, "'sm': '8.0', 'glibc': '2.31'", "'requirements': ['a', 'b']"));
    ck_assert(staleness(&lock, NEW_NODES, "'requirements': ['a', 'b<2']"));
    ck_assert(staleness(&lock, NEW_NODES, "'requirements': ['a', 'b'], 'compiler': true"));
    ck_assert(
        staleness(&lock, NEW_NODES, "'requirements': ['a', 'b'], 'index_url': 'file:///cu126'"));
}
END_TEST

/* If this fails, every user's lock has gone stale. */
START_TEST(a_python_lock_of_format_1_is_current_and_written_back_unchanged)
{
    const char *dir = unit_source_path("tests/fixtures/format-1-python");
    struct lock lock;
    assert_ok(manifest_load(arena, str_format(arena, "%s/fabuild.json", dir), &manifest, &err));
    assert_ok(lock_require(arena, &manifest, &lock, &err) && lock_save(arena, "copy", &lock, &err));
    ck_assert(artifact_named(&lock.python.sdists.items[0].build, "setuptools"));
    ck_assert(str_eq(unit_read("copy"), unit_read(lock_path(arena, &manifest))));
}
END_TEST

UNIT_TESTS(interfaces_are_those_listed_or_required,
           folders_and_repositories_are_taken_as_people_write_them,
           an_environment_file_fills_conda_and_pip, a_bad_environment_file_names_its_line,
           a_project_must_allow_the_python, requirements_are_read_as_people_write_them,
           options_and_other_files_are_followed, bad_requirements_name_their_line_and_the_fix,
           a_specifier_rules_out_only_whole_series,
           a_torch_that_cannot_run_is_refused_with_one_that_can,
           pip_is_steered_to_a_torch_that_fits, markers_are_evaluated_for_the_target,
           a_package_states_its_cuda_by_name_or_version, a_recipe_is_read_with_its_defaults,
           bad_recipes_are_refused, the_cuda_compiler_brings_gcc_and_ninja,
           a_lock_goes_stale_only_with_what_it_depends_on,
           a_python_lock_of_format_1_is_current_and_written_back_unchanged)
