package org.opwheel;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The names of each op's arguments. The library must be loaded before this class is used. */
final class Schemas {
  private static final Map<String, List<String>> ARGUMENTS = new HashMap<>();

  static {
    String schema;
    for (int i = 0; (schema = CApi.opwheel_schema(i)) != null; ++i) {
      List<String> names = new ArrayList<>();
      for (String declared : schema.substring(0, schema.indexOf(") -> ")).split(", ")) {
        names.add(declared.replaceAll(".*[ (]|=.*", ""));
      }
      ARGUMENTS.put(schema.substring(0, schema.indexOf('(')), names);
    }
  }

  private Schemas() {}

  static String fullName(String op) {
    return op.contains("::") ? op : "opwheel::" + op;
  }

  /** None for an op that does not exist. */
  static List<String> argumentsOf(String op) {
    return ARGUMENTS.getOrDefault(fullName(op), Collections.emptyList());
  }
}
