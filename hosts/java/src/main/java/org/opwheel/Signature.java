package org.opwheel;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** What the loaded library says of an op. One that does not exist has no arguments or results. */
final class Signature {
  private static final Map<String, Signature> KNOWN = new ConcurrentHashMap<>();

  final String name;
  final List<String> arguments = new ArrayList<>();
  final int resultCount;

  private Signature(String op) {
    name = op.contains("::") ? op : "opwheel::" + op;
    resultCount = Math.max(CApi.opwheel_result_count(op), 0);
    String argument;
    while ((argument = CApi.opwheel_argument_name(op, arguments.size())) != null) {
      arguments.add(argument);
    }
  }

  static Signature of(String op) {
    Signature signature = KNOWN.get(op);
    if (signature == null) {
      signature = new Signature(op);
      if (signature.resultCount > 0) KNOWN.put(op, signature);
    }
    return signature;
  }

  /** Worded as the library's own errors are. `problem` starts with a space, or with an index. */
  OpWheelException refusal(int position, String problem) {
    String argument =
        position < arguments.size() ? arguments.get(position) : "argument " + position;
    return new OpWheelException(name + ": " + argument + problem);
  }
}
