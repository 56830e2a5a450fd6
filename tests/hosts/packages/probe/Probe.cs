// Prints what test_probe.py expects.
using System.Runtime.InteropServices;
using OpWheel;

static string Listed<T>(T[] items) => $"[{string.Join(", ", items)}]";
static string Of(TensorHandle tensor) => Listed(tensor.ToArray<float>());
static void Print(object line) => Console.WriteLine(line is bool ? $"{line}".ToLower() : line);

NativeLibrary.Load(args[1]);
Library.Load(args[0]);
TensorHandle a = TensorHandle.FromArray(new[] { 1f, 2f }), b = TensorHandle.FromArray(new[] { 3f });
var given = Ops.ProbeScale(new[] { a, b }, new long[] { 10, 5 }, "minus");
Print(Of(given.Scaled[0]) + Of(given.Scaled[1]) + Of(given.Squares) + Listed(given.Sizes) + given.Sign);
var raw = Ops.ProbeScale(new RawHandle[] { a.DangerousGetHandle(), b.DangerousGetHandle() });
Print(Of(TensorHandle.Adopt(raw.Scaled[1])));

var echo = Ops.ProbeEcho(a, 2.5, false, "grö\0…", new long[0]);
Print(echo is (2, 2.5, false, "grö\0…", []) && Ops.ProbeEcho(a, null) is (2, null, true, null, null));
Print(Ops.ProbeDraw(new[] { a }, 1L << 60) != Ops.ProbeDraw(new[] { a }, 1L << 60));
object?[] boxed = Ops.Call("probe_scale", new[] { a, b }, new[] { 4 });
Print(Of(((TensorHandle[])boxed[0]!)[1]) + boxed[4]);

b.Dispose();
try {
  Ops.ProbeScale(new[] { a, b });
} catch (OpWheelException error) {
  Print(error.Message);
}
