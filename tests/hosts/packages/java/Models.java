import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.pytorch.engine.PtNDArray;
import ai.djl.pytorch.engine.PtSymbolBlock;
import ai.djl.pytorch.jni.IValue;
import com.google.gson.JsonObject;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** Runs a TorchScript file with DJL alone. */
final class Models {
  static Object run(JsonObject step) throws Exception {
    try (Model model = Model.newInstance("model", "PyTorch")) {
      model.load(Paths.get(step.get("path").getAsString()));
      List<PtNDArray> arrays = new ArrayList<>();
      step.getAsJsonArray("inputs").forEach(
          each -> arrays.add((PtNDArray) Json.toArray(model.getNDManager(), each)));
      IValue[] inputs = step.get("as_list").getAsBoolean()
          ? new IValue[] {IValue.listFrom(arrays.toArray(new PtNDArray[0]))}
          : arrays.stream().map(IValue::from).toArray(IValue[] ::new);
      if (step.has("text")) {
        inputs = new IValue[] {IValue.from(step.get("text").getAsString())};
      }
      return describe(((PtSymbolBlock) model.getBlock()).forward(inputs), model);
    }
  }

  private static Object describe(IValue value, Model model) {
    if (value.isTensor()) {
      NDArray array = value.toTensor((ai.djl.pytorch.engine.PtNDManager) model.getNDManager());
      return Json.of(array);
    }
    if (value.isMap()) {
      // DJL's map has lost the order, so the keys go along.
      List<Object> entries = new ArrayList<>();
      value.toIValueMap().forEach((key, item) -> entries.add(List.of(key, describe(item, model))));
      return Map.of("dict", entries);
    }
    IValue[] items = value.isTuple() ? value.toIValueTuple() : value.toIValueArray();
    return Arrays.stream(items).map(item -> describe(item, model)).toArray();
  }
}
