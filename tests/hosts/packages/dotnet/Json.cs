using System.Runtime.InteropServices;
using System.Text.Json;
using System.Text.Json.Nodes;
using OpWheel;

// Tensors as wire.py writes them.
static class Json {
  public static long[] Shape(JsonNode tensor) => tensor["shape"].Deserialize<long[]>()!;

  public static T[] Elements<T>(JsonNode tensor) where T : unmanaged =>
      MemoryMarshal.Cast<byte, T>(Convert.FromBase64String((string)tensor["data"]!)).ToArray();

  public static TensorHandle ToTensor(JsonNode tensor) {
    TensorHandle Make<T>() where T : unmanaged =>
        TensorHandle.FromArray(Elements<T>(tensor), Shape(tensor));
    switch ((string)tensor["dtype"]!) {
      case "float32": return Make<float>();
      case "int64": return Make<long>();
      case "int32": return Make<int>();
      case "uint8": return Make<byte>();
      case "bool": return Make<bool>();
      case "complex128": return Make<System.Numerics.Complex>();
      default: throw new NotSupportedException($"{tensor["dtype"]}");
    }
  }

  // Frees the tensor.
  public static object Of(TensorHandle tensor) {
    object Read<T>() where T : unmanaged {
      byte[] data = MemoryMarshal.AsBytes(tensor.ToArray<T>().AsSpan()).ToArray();
      return new { dtype = $"{tensor.DType}".ToLowerInvariant(), shape = tensor.Shape, data };
    }
    using (tensor) {
      switch (tensor.DType) {
        case DType.Int64: return Read<long>();
        case DType.Int32: return Read<int>();
        case DType.Bool: return Read<bool>();
        case DType.Complex128: return Read<System.Numerics.Complex>();
        default: return Read<float>();
      }
    }
  }
}
