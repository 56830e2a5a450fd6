namespace OpWheel;

#pragma warning disable CS1591  // The names say all.

/// <summary>A tensor's element type. The numbers are those of TorchSharp's ScalarType.</summary>
public enum DType {
  UInt8 = 0,
  Int8 = 1,
  Int16 = 2,
  Int32 = 3,
  Int64 = 4,
  Float16 = 5,
  Float32 = 6,
  Float64 = 7,
  Complex64 = 9,
  Complex128 = 10,
  Bool = 11,
  BFloat16 = 15,
}
