using System.Reflection;
using System.Runtime.InteropServices;
using System.Text.Json;
using System.Text.Json.Nodes;
using OpWheel;
using TorchSharp;

// Takes the steps in one file, and writes what each gave or threw to another. See wire.py.
static class Steps {
  static object Take(JsonNode step) {
    string? path = (string?)step["path"];
    switch ((string)step["do"]!) {
      case "torchsharp": torch.InitializeDeviceType(DeviceType.CPU); return true;
      case "system_load": return NativeLibrary.Load(path!) != 0;
      case "maps": return File.ReadAllText("/proc/self/maps");
      case "model": return Calls.Model(step);
      case "typed": return Calls.Typed(step);
      case "call": return Calls.Call(step);
      case "gradient": return Calls.Gradient(step);
      case "release": return Calls.Release();
      case "drop": return Calls.Drop(step);
      case "scope": return Lifetimes.Scope();
      case "collected": return Lifetimes.Collected();
      case "dropped": return Lifetimes.Dropped();
      case "stress": return Calls.Stress(step);
      case "read_as_long": return Json.ToTensor(step["tensor"]!).ToArray<long>();
      case "copy": return Json.Of(Json.ToTensor(step["tensor"]!));
      case "load":
        LibraryFile file = path is null ? Library.Load() : Library.Load(path);
        return new {
          path = file.Path,
          torch = file.Torch,
          gradients = file.HasGradients,
          version = file.Version,
          flavor = file.Flavor,
        };
      default: throw new NotSupportedException(step.ToString());
    }
  }

  static object Outcome(JsonNode? step) {
    try {
      return new { value = Take(step!) };
    } catch (Exception caught) {
      Exception error = caught is TargetInvocationException ? caught.InnerException! : caught;
      return new { error = $"{error.GetType()}: {error.Message}" };
    }
  }

  static void Main(string[] files) {
    JsonArray steps = JsonNode.Parse(File.ReadAllText(files[0]))!.AsArray();
    File.WriteAllText(files[1], JsonSerializer.Serialize(steps.Select(Outcome).ToArray()));
  }
}
