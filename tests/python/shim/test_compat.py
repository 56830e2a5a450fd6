"""opwheel.compat and opwheel.accelerate() without the upstream packages, in fresh processes."""

from support.processes import UPSTREAM_PACKAGES, output_of, run_python


def test_imports_give_our_functions():
    code = """
        import importlib.util, pickle, torch, opwheel
        print(opwheel.compat.install(), opwheel.compat.install())
        import torch_cluster, torch_scatter
        from torch_cluster.knn import knn_graph
        from torch_scatter import scatter, scatter_add, scatter_std
        from torch_scatter.composite import scatter_softmax
        from torch_scatter.scatter import scatter_max
        from torch_scatter.utils import broadcast
        ops = opwheel.ops
        assert (scatter, scatter_max, knn_graph) == (ops.scatter, ops.scatter_max, ops.knn_graph)
        assert torch_scatter.composite.scatter_softmax is scatter_softmax is ops.scatter_softmax
        assert torch_cluster.knn is ops.knn and "batch_size" in torch_cluster.knn.__doc__
        assert pickle.loads(pickle.dumps(torch_cluster.fps)) is ops.fps
        assert importlib.util.find_spec("torch_cluster").origin.startswith(opwheel.__path__[0])
        assert not {"torch_sparse", "opwheel.compat.torch_scatter"} & set(sys.modules)
        assert torch.ops.torch_cluster.cuda_version() == -1
        print(torch_scatter.__version__, torch_cluster.__version__)
        print(broadcast(torch.tensor([4, 5]), torch.zeros(1, 2, 3), -2).tolist())
        """
    assert output_of(run_python(code)).splitlines() == [
        "['torch_scatter', 'torch_cluster', 'torch_sparse', 'torch_spline_conv', 'pyg_lib'] []",
        "2.1.2 1.6.3",
        "[[[4, 4, 4], [5, 5, 5]]]",
    ]


def test_the_extension_of_deformable_detr():
    code = """
        import torch, opwheel
        opwheel.compat.install()
        import MultiScaleDeformableAttention as extension

        class Attention(torch.autograd.Function):
            @staticmethod
            def forward(ctx, *tensors):
                ctx.save_for_backward(*tensors)
                return extension.ms_deform_attn_forward(*tensors, 2)

            @staticmethod
            def backward(ctx, grad):
                value, *others = extension.ms_deform_attn_backward(*ctx.saved_tensors, grad, 2)
                return value, None, None, *others

        shapes = (3, 8, 2, 3), (3, 2, 2, 2, 2, 2), (3, 2, 2, 2, 2)
        torch.manual_seed(0)
        value, *samples = (torch.rand(each).double().requires_grad_() for each in shapes)
        arguments = value, torch.tensor([[2, 3], [1, 2]]), torch.tensor([0, 6]), *samples
        print(torch.equal(Attention.apply(*arguments), opwheel.ops.ms_deform_attn(*arguments)))
        print(torch.autograd.gradcheck(Attention.apply, arguments))
        """
    assert output_of(run_python(code)).split() == ["True", "True"]


def test_a_working_extension_of_deformable_detr_is_kept(tmp_path):
    (tmp_path / "MultiScaleDeformableAttention.py").write_text("whose = 'theirs'")
    code = """
        import opwheel
        opwheel.compat.install()
        from MultiScaleDeformableAttention import whose
        print(whose)
        """
    assert output_of(run_python(code, PYTHONPATH=tmp_path)) == "theirs"


def test_working_package_is_kept_and_a_broken_one_replaced(tmp_path):
    (tmp_path / "torch_cluster.py").write_text("knn = 'the real one'")
    broken = tmp_path / "torch_scatter"
    broken.mkdir()
    (broken / "__init__.py").write_text("from . import scatter; raise OSError('undefined symbol')")
    (broken / "scatter.py").write_text("left_behind = True")
    code = """
        import opwheel.compat
        print(opwheel.compat.install())
        import torch_cluster, torch_scatter
        print(torch_cluster.knn, torch_scatter.scatter is opwheel.ops.scatter)
        """
    hidden = list(set(UPSTREAM_PACKAGES) - {"torch_cluster", "torch_scatter"})
    result = run_python(code, hidden, PYTHONPATH=tmp_path)
    assert output_of(result).splitlines() == [
        "['torch_scatter', 'torch_sparse', 'torch_spline_conv', 'pyg_lib']",
        "the real one True",
    ]


def test_accelerate_says_that_it_has_no_library():
    hidden = ["torch_geometric", "torchaudio", "torchvision", "transformers"]
    result = run_python("import opwheel; opwheel.accelerate()", hidden)
    assert f"OpwheelError: accelerate() speeds up {', '.join(hidden)}, but none" in result.stderr


def test_accelerate_waits_for_a_library_and_spares_one_that_it_does_not_know(tmp_path):
    for name in "torch_geometric", "torchvision":
        (tmp_path / f"{name}.py").write_text("print(__name__, type(__loader__).__name__)")
    code = """
        import copy, importlib.util, sys, opwheel
        class Legacy:
            def find_module(self, *_): pass
        sys.meta_path[:0] = [Legacy()] * (sys.version_info < (3, 12))
        opwheel.accelerate()
        copy.deepcopy(importlib.util.find_spec("torchvision"))
        print("called")
        import torch_geometric, torchvision
        print(opwheel.accelerated())
        """
    assert output_of(run_python(code, hidden=[], PYTHONPATH=tmp_path)).splitlines() == [
        "called",
        "torch_geometric SourceFileLoader",
        "torchvision SourceFileLoader",
        "[]",
    ]
