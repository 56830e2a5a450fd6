using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text.Json;
using System.Text.Json.Nodes;
using OpWheel;
using TorchSharp;
using Tensor = TorchSharp.torch.Tensor;

static class Calls {
  static object? Argument(JsonNode? given) {
    if (given is null) return null;
    if (given is JsonObject) return Json.ToTensor(given);
    if (given is JsonArray list) return list.Select(Argument).ToArray();
    switch (given.ToString()) {
      case "true" or "false": return (bool)given;
      case "default": return Special.Default;
      case "new_seed": return Special.NewSeed;
      case "foreign": return new object();
      case "invalid": return TensorHandle.Adopt(IntPtr.Zero);
      case "disposed":
        using (var closed = TensorHandle.FromArray(new[] { 1f })) return closed;
      default:
        if (given.GetValueKind() == JsonValueKind.String) return given.ToString();
        return long.TryParse(given.ToString(), out long whole) ? (object)whole : (double)given;
    }
  }

  static object?[] Arguments(JsonNode step) =>
      step["arguments"]!.AsArray().Select(Argument).ToArray();

  static IEnumerable<object?> Flat(object? result) =>
      result is TensorHandle[] or Tensor[] || result?.GetType() == typeof(IntPtr[])
          ? ((Array)result).Cast<object?>()
          : new[] { result };

  static Tensor? Moved(TensorHandle? handle) {
    if (handle is null) return null;
    if (!handle.IsClosed) return Tensor.UnsafeCreateTensor(handle.Release());
    using Tensor disposed = torch.ones(new long[] { 1 });
    return disposed;
  }

  static object? Fit(Type type, object? value) {
    if (type == typeof(Tensor)) return Moved((TensorHandle?)value);
    if (type == typeof(TensorArgument)) return (TensorArgument)Moved((TensorHandle?)value);
    if (type == typeof(RawHandle)) return (RawHandle)(value as SafeHandle)?.DangerousGetHandle();
    if (value is not object?[] items) return value;
    Array list = Array.CreateInstance(type.GetElementType()!, items.Length);
    for (int i = 0; i < items.Length; ++i) list.SetValue(Fit(type.GetElementType()!, items[i]), i);
    return list;
  }

  static object[] Describe(IEnumerable<object?> results) =>
      results.SelectMany(Flat).Where(each => each is not null && !each.Equals(IntPtr.Zero))
          .Select(each => each is Tensor tensor ? tensor.DecoupleFromNativeHandle() : each)
          .Select(each => each is IntPtr raw ? TensorHandle.Adopt(raw) : each!)
          .Select(each => each is TensorHandle tensor ? Json.Of(tensor) : each)
          .ToArray();

  public static object Call(JsonNode step) =>
      Describe(Ops.Call((string)step["op"]!, Arguments(step)));

  public static object Typed(JsonNode step) {
    Type[] tensors = (string?)step["form"] switch {
      "raw" => [typeof(RawHandle)],
      "tensors" => [typeof(TensorArgument), typeof(Tensor)],
      _ => [typeof(SafeHandle)],
    };
    string name = ((string)step["op"]!).Replace("_", "");
    bool IsOfForm(ParameterInfo parameter) =>
        tensors.Contains(parameter.ParameterType.GetElementType() ?? parameter.ParameterType);
    MethodInfo method = typeof(Ops)
        .GetMethods(BindingFlags.Public | BindingFlags.Static)
        .Where(each => each.Name.Equals(name, StringComparison.OrdinalIgnoreCase))
        .Single(each => each.GetParameters().Any(IsOfForm));
    object?[] given = Arguments(step);
    object? At(ParameterInfo parameter, int position) =>
        position < given.Length ? Fit(parameter.ParameterType, given[position]) : Type.Missing;
    object result = method.Invoke(null, method.GetParameters().Select(At).ToArray())!;
    GC.KeepAlive(given);
    if (result is not ITuple tuple) return Describe(new[] { result });
    return Describe(Enumerable.Range(0, tuple.Length).Select(i => tuple[i]));
  }

  public static object Model(JsonNode step) {
    var inputs = step["inputs"]!.AsArray().Select(each => (object)Moved(Json.ToTensor(each!))!);
    return Describe([torch.jit.load((string)step["path"]!).forward(inputs.ToArray())])[0];
  }

  public static object Gradient(JsonNode step) {
    Tensor Make(string name, bool grad) =>
        torch.tensor(Json.Elements<float>(step[name]!), Json.Shape(step[name]!), requires_grad: grad);
    using Tensor features = Make("features", true), rois = Make("rois", false);
    using Tensor pooled =
        Tensor.UnsafeCreateTensor(Ops.RoiAlign(features.Handle, rois.Handle, 0.5, 3, 2));
    using Tensor loss = pooled.sum();
    loss.backward();
    return Describe([features.grad])[0];
  }

  // A released tensor outlives its handle, and is then TorchSharp's to delete.
  public static object Release() {
    var owned = TensorHandle.FromArray(new[] { 1f, 2f });
    using Tensor adopted = Tensor.UnsafeCreateTensor(owned.Release());
    owned.Dispose();
    GC.Collect();
    GC.WaitForPendingFinalizers();
    return new { closed = owned.IsClosed, elements = adopted.data<float>().ToArray() };
  }

  // Gives the bytes by which the process grew.
  public static object Drop(JsonNode step) {
    int elements = (int)step["elements"]!;
    using var src = TensorHandle.FromArray(new[] { 1f });
    using var index = TensorHandle.FromArray(new[] { 0L });
    long before = Environment.WorkingSet;
    for (int call = 0; call < (int)step["calls"]!; ++call) {
      Ops.ScatterMax(src, index, dimSize: elements).Output.Dispose();
    }
    return Environment.WorkingSet - before;
  }

  // Gives the resident kilobytes after each round.
  public static object Stress(JsonNode step) {
    int threads = (int)step["threads"]!, calls = (int)step["calls"]! / threads;
    var resident = new List<long>();
    for (int round = 0; round < (int)step["rounds"]!; ++round) {
      Task Start(int thread) => Task.Factory.StartNew(() => {
        for (int call = 0; call < calls; ++call) CallOnce(thread, call % 2 == 0, call % 10 > 7);
      }, TaskCreationOptions.LongRunning);
      Task.WaitAll(Enumerable.Range(0, threads).Select(Start).ToArray());
      // TorchSharp's own garbage is no leak, and would pile up for several rounds.
      GC.Collect(GC.MaxGeneration, GCCollectionMode.Aggressive, true, true);
      resident.Add(Environment.WorkingSet / 1024);
    }
    return resident;
  }

  // Each thread has values and errors of its own, so a mix-up shows.
  static void CallOnce(int thread, bool raw, bool bad) {
    var elements = new float[1024];
    elements[^1] = thread;
    using var index = TensorHandle.FromArray(new long[] { 0, bad ? 100 + thread : 1 });
    try {
      float[] largest;
      if (raw) {
        using Tensor src = torch.tensor(elements, new long[] { 2, 512 });
        var results = Ops.ScatterMax(src.Handle, index.DangerousGetHandle(), 0, null, 2);
        using Tensor output = Tensor.UnsafeCreateTensor(results.Output);
        using Tensor arg = Tensor.UnsafeCreateTensor(results.Arg);
        largest = output.data<float>().ToArray();
      } else {
        using var src = TensorHandle.FromArray(elements, 2, 512);
        var (output, arg) = Ops.ScatterMax(src, index, 0, dimSize: 2);
        using (output) using (arg) largest = output.ToArray<float>();
      }
      if (bad || largest[^1] != thread) throw new InvalidDataException($"got {largest[^1]}");
    } catch (OpWheelException error) when (bad && error.Message.Contains($"holds {100 + thread}")) {
    }
  }
}
