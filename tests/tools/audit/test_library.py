"""For each rule, a library that breaks it and no other, in each format that can."""

import struct

import pytest

from support.processes import output_of, run
from tools.audit.files import audit_file
from tools.audit.symbols import C_API

# In Itanium's mangling and in MSVC's.
CXX_OF_TORCH = [
    ("_ZNK2at10TensorBase4nameEv", "?name@TensorBase@at@@QEBAHXZ"),
    ("_ZTIN3c105ErrorE", "??1Error@c10@@UEAA@XZ"),
    ("_ZNO5torch7Library5resetEv", "?reset@Library@torch@@QEAAXXZ"),
    ("_ZN6caffe215GetBuildOptionsEv", "?GetBuildOptions@caffe2@@YAXXZ"),
]


def faults(file):
    return [line.removeprefix(f"{file.name}: ") for line in audit_file(file)]


def cxx_of_torch(shop):
    return sorted(pair[shop.system == "windows"] for pair in CXX_OF_TORCH)


def test_good_libraries_pass(shop):
    assert faults(shop.library()) == []
    assert faults(shop.library("kernels", "cu130")) == []
    assert faults(shop.library("onnxruntime")) == []
    assert faults(shop.library("torch2_5_oldabi", needs={shop.torch: cxx_of_torch(shop)})) == []


def test_the_library_for_onnxruntime_links_neither_torch_nor_that(shop):
    runtime = shop.torch.replace("torch_cpu", "onnxruntime")
    needs = {shop.torch: ["aoti_torch_get_dim"], runtime: ["OrtGetApiBase"]}
    assert faults(shop.library("onnxruntime", needs=needs, exports=["opwheel_call"])) == [
        *sorted(f"forbidden dependency: {each}" for each in needs),
        "onnxruntime symbol: OrtGetApiBase",
        "torch symbol: aoti_torch_get_dim",
        "extra export: opwheel_call",
        "missing export: RegisterCustomOps",
    ]


def test_forbidden_dependencies(shop):
    names = {
        "linux": ["/build/libc10.so", "libgomp.so.1", "libpython3.11.so.1.0", "libtorch_cuda.so"],
        "macos": ["/build/libc10.dylib", "/opt/lib/libc++.1.dylib", "@rpath/libomp.dylib"],
        "windows": ["cudart64_12.dll", "python311.dll", "vcomp140.dll", "vcruntime140d.dll"],
    }[shop.system]
    library = shop.library(needs={name: [f"f{index}"] for index, name in enumerate(names)})
    assert faults(library) == [f"forbidden dependency: {name}" for name in names]


def test_the_companion_needs_no_torch(shop):
    library = shop.library("kernels", "cu130", needs={shop.torch: ["aoti_torch_get_dim"]})
    assert faults(library) == [
        f"forbidden dependency: {shop.torch}",
        "torch symbol: aoti_torch_get_dim",
    ]


def test_foreign_symbols(shop):
    of_c10 = "?count@cuda@c10@@YAHXZ" if shop.system == "windows" else "_ZN3c104cuda5countEv"
    cuda = ["cuInit", "cudaMalloc", "__cudaRegisterFatBinary", "aoti_torch_get_current_cuda_stream"]
    foreign = {
        "Python": ["PyType_Type", "_Py_Dealloc"],
        "OpenMP": ["GOMP_parallel", "__kmpc_fork_call", "_vcomp_fork", "omp_get_thread_num"],
        "CUDA": sorted([*cuda, of_c10]),
    }
    pairs = [(owner, name) for owner, names in foreign.items() for name in names]
    innocent = ["aoti_torch_device_type_cuda", "cuserid", "compare"]
    library = shop.library("torch2_7", needs={shop.torch: innocent + [name for _, name in pairs]})
    assert faults(library) == [f"{owner} symbol: {name}" for owner, name in pairs]


def test_the_stable_library_takes_no_cxx_from_torch(shop):
    library = shop.library(needs={shop.torch: cxx_of_torch(shop)})
    assert faults(library) == [f"unstable symbol: {name}" for name in cxx_of_torch(shop)]


@pytest.mark.parametrize("shop", ["macos", "windows"], indirect=True)
def test_nor_anything_else_where_the_format_tells(shop):
    assert faults(shop.library(needs={shop.torch: ["sgemm_"]})) == ["unstable symbol: sgemm_"]


def test_exports(shop):
    library = shop.library(exports=sorted(C_API ^ {"opwheel_call", "opwheel_helper"}))
    assert faults(library) == ["extra export: opwheel_helper", "missing export: opwheel_call"]
    companion = shop.library("kernels", "cu130", exports=["opwheel_call"])
    assert faults(companion) == [
        "extra export: opwheel_call",
        "missing export: opwheel_cuda_kernels",
    ]


def test_the_export_of_the_cuda_runtime_passes_only_in_the_companion_on_windows(shop):
    flag = "NvOptimusEnablementCuda"
    companion = shop.library("kernels", "cu130", exports=["opwheel_cuda_kernels", flag])
    assert faults(companion) == ([] if shop.system == "windows" else [f"extra export: {flag}"])
    assert faults(shop.library(exports=[*C_API, flag])) == [f"extra export: {flag}"]


# As torch's headers declare them.
FORCED_EXPORTS = """
namespace at { struct Tensor; }
namespace c10::ivalue {
struct __declspec(dllexport) Future { virtual int wait() { return 0; } };
}
namespace caffe2 {
struct TypeMeta { template <class T> static int index(); };
template <> __declspec(dllexport) inline int TypeMeta::index<char>() { return 1; }
}
"""
OWN_EXPORTS = """
namespace opwheel::binding { __declspec(dllexport) void takes(at::Tensor&) {} }
namespace other { __declspec(dllexport) void plain() {} }
"""


def from_clang_cl(windows, role, source):
    folder = windows.folder()
    (folder / "a.cpp").write_text(source)
    # Without the C runtime, which is Microsoft's.
    options = "--target=x86_64-pc-windows-msvc", "/std:c++17", "/GR-", "/GS-", "/Zl", "/c"
    output_of(run("clang", "--driver-mode=cl", *options, "a.cpp", cwd=folder))
    return windows.library(role, options=[folder / "a.obj"])


def test_a_pinned_dll_may_export_what_torch_s_headers_force(windows):
    assert faults(from_clang_cl(windows, "torch2_7", FORCED_EXPORTS)) == []
    assert faults(from_clang_cl(windows, "torch2_7", FORCED_EXPORTS + OWN_EXPORTS)) == [
        "extra export: ?plain@other@@YAXXZ",
        "extra export: ?takes@binding@opwheel@@YAXAEAUTensor@at@@@Z",
    ]
    assert {
        "extra export: ??$index@D@TypeMeta@caffe2@@SAHXZ",
        "extra export: ??_7Future@ivalue@c10@@6B@",
        "extra export: ?wait@Future@ivalue@c10@@UEAAHXZ",
    } < set(faults(from_clang_cl(windows, "stable", FORCED_EXPORTS)))


@pytest.mark.parametrize("shop", ["linux", "macos"], indirect=True)
def test_elsewhere_the_linker_hides_those(shop):
    name = cxx_of_torch(shop)[0]
    assert faults(shop.library("torch2_7", exports=[*C_API, name])) == [f"extra export: {name}"]


@pytest.mark.parametrize(
    ("shop", "options", "fault"),
    [
        ("linux", "-rpath /build/lib --enable-new-dtags", "search path: /build/lib"),
        ("linux", "-rpath $ORIGIN --disable-new-dtags", "search path: $ORIGIN"),
        ("linux", "-soname /build/a.so", "path in own name: /build/a.so"),
        ("linux", "-z lazy", "loose binding: no BIND_NOW"),
        ("linux", "-z execstack", "executable stack: GNU_STACK is RWE"),
        ("linux", "-z nognustack", "executable stack: no GNU_STACK"),
        ("macos", "-rpath /build/lib", "search path: /build/lib"),
        ("macos", "-install_name /build/a.dylib", "path in own name: /build/a.dylib"),
        ("macos", "-flat_namespace", "loose binding: flat namespace"),
        ("windows", r"/debug /pdbaltpath:C:\build\a.pdb", r"debug path: C:\build\a.pdb"),
        ("windows", "/nxcompat:no", "executable stack: no NX_COMPAT"),
    ],
    indirect=["shop"],
)
def test_link_options(shop, options, fault):
    assert faults(shop.library(options=options.split())) == [fault]


def test_dynamic_lookup(macos):
    library = macos.library(unresolved=["missing"], options=["-undefined", "dynamic_lookup"])
    assert faults(library) == ["loose binding: dynamic lookup of missing"]


def test_a_call_that_macos_binds_lazily(macos):
    needs = {"/usr/lib/libSystem.B.dylib": ["malloc", "dyld_stub_binder"]}
    library = macos.library(needs=needs, source=".text\ncall _malloc")
    assert faults(library) == ["loose binding: lazy binding of malloc"]


def test_a_delayed_load_hides_nothing(windows):
    library = windows.library(
        needs={"python311.dll": ["Py_Initialize"]},
        options=["/delayload:python311.dll"],
        source=".text\n.globl __delayLoadHelper2\n__delayLoadHelper2: ret",
    )
    assert faults(library) == [
        "forbidden dependency: python311.dll",
        "Python symbol: Py_Initialize",
        "loose binding: delayed load of python311.dll",
    ]


def test_an_executable_stack_on_macos(macos):
    library = macos.library()
    content = bytearray(library.read_bytes())
    content[26] |= 2  # MH_ALLOW_STACK_EXECUTION, for which LLD has no option
    library.write_bytes(content)
    assert faults(library) == ["executable stack: ALLOW_STACK_EXECUTION"]


@pytest.mark.parametrize(
    ("shop", "section"), [("linux", ".nv_fatbin"), ("windows", ".nv_fatb")], indirect=["shop"]
)
def test_device_code_lies_only_in_the_companion(shop, section):
    source = f'.section {section},"a"\n.quad 1'
    assert faults(shop.library("stable", "cu130", source=source)) == [f"device code: {section}"]
    assert faults(shop.library("kernels", "cu130", source=source)) == []


def test_build_info(shop):
    assert faults(shop.library(info=None)) == ["build info: none"]
    library = shop.library("torch2_5", info=dict(abi="old"))
    assert faults(library) == [
        f"build info: is that of libopwheel_cpu_torch2_5_oldabi{library.suffix}"
    ]
    library = shop.library("kernels", "cu130", info=dict(flavor="cu128"))
    assert faults(library) == [f"build info: is that of libopwheel_cu128_kernels{library.suffix}"]


def test_a_damaged_file(shop):
    library = shop.library()
    content = library.read_bytes()
    for size in (0, 4, 40, 200, len(content) // 2, len(content) - 1):
        library.write_bytes(content[:size])
        (fault,) = faults(library)
        assert fault.startswith("unreadable: ")


def test_a_universal_file(workshops):
    thin = [workshops("macos", machine).library() for machine in ("x86_64", "arm64")]
    header, body, room = struct.pack(">II", 0xCAFEBABE, 2), b"", 1 << 16
    for content in (file.read_bytes() for file in thin):
        cpu = struct.unpack_from("<4xII", content)
        header += struct.pack(">5I", *cpu, room + len(body), len(content), 16)
        body += content.ljust(room, b"\0")
    thin[0].write_bytes(header.ljust(room, b"\0") + body)
    assert faults(thin[0]) == ["unreadable: it holds 2 architectures, and torch has one"]
