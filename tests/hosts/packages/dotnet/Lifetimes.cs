using System.Runtime.CompilerServices;
using OpWheel;
using TorchSharp;
using Tensor = TorchSharp.torch.Tensor;

// Who frees TorchSharp's tensors, and when.
static class Lifetimes {
  static Tensor Labels(params long[] labels) =>
      Tensor.UnsafeCreateTensor(TensorHandle.FromArray(labels).Release());

  // Tells whether each result is freed: within its scope, and after it.
  public static object Scope() {
    using Tensor src = torch.ones(new long[] { 2, 2 }), index = Labels(0, 0);
    Tensor[] results;
    bool[] within;
    using (torch.NewDisposeScope()) {
      var (output, arg) = Ops.ScatterMax(src, index, 0);
      var byName = (Tensor)Ops.Call("scatter_sum", src, index, 0)[0]!;
      results = [output, arg, byName, .. Ops.GroupedMatmul([src], [src])];
      within = Array.ConvertAll(results, each => each.IsInvalid);
    }
    return new { within, after = results.Select(each => each.IsInvalid), src = src.IsInvalid };
  }

  // Large enough to go back to the system once it is freed.
  [MethodImpl(MethodImplOptions.NoInlining)]
  static Tensor Unnamed() => torch.ones(new long[] { 4096, 4096 });

  // Nothing but the call holds each argument, while another thread collects.
  public static object Collected() {
    using var done = new CancellationTokenSource();
    Task collector = Task.Run(() => {
      while (!done.IsCancellationRequested) {
        GC.Collect();
        GC.WaitForPendingFinalizers();
      }
    });
    var sums = new List<float>();
    for (int call = 0; call < 10; ++call) {
      using Tensor sum = Ops.ScatterSum(Unnamed(), Labels(new long[4096]), 0);
      sums.Add(sum.data<float>().Sum());
    }
    done.Cancel();
    collector.Wait();
    return sums;
  }

  // Gives the bytes by which the process grew.
  public static object Dropped() {
    long before = Environment.WorkingSet;
    using Tensor src = torch.ones(new long[] { 1 }), index = Labels(0);
    for (int call = 0; call < 50; ++call) {
      Ops.ScatterMax(src, index, dimSize: 4_000_000);
      GC.Collect();
      GC.WaitForPendingFinalizers();
    }
    return Environment.WorkingSet - before;
  }
}
