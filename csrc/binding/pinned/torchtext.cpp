// torchtext's classes, with the methods that its scripted modules call and the state that they
// store. The table has no classes, since the stable ABI has none.
#include <torch/custom_class.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <shared_mutex>

#include "binding/binding.h"
#include "kernels/text/byte_pairs.h"
#include "kernels/text/unicode.h"
#include "kernels/text/vocabulary.h"
#include "kernels/text/word_pieces.h"

namespace opwheel::binding {
namespace {

using Texts = std::vector<std::string>;
using Ids = std::vector<int64_t>;
using IdsByToken = c10::Dict<std::string, int64_t>;

kernels::Strings views_of(const Texts& texts) { return {texts.begin(), texts.end()}; }
Texts copies_of(const kernels::Strings& views) { return {views.begin(), views.end()}; }

// Errors leave as a std::runtime_error that starts with the class and the method.
template <class Class, class Body>
auto naming_errors(const char* method, const Body& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    throw std::runtime_error(std::string("torchtext::") + Class::kName + "." + method + ": " +
                             error.what());
  }
}

// A class has a constructor from its State, and state().
template <class Class>
class Registration {
 public:
  using Self = c10::intrusive_ptr<Class>;
  using State = typename Class::State;

  Registration() {
    class_.def_pickle([](const Self& self) { return self->state(); },
                      [](State state) {
                        return naming_errors<Class>("__setstate__", [&] {
                          return c10::make_intrusive<Class>(std::move(state));
                        });
                      });
  }

  template <class... Parameters>
  Registration& init(State (*state_of)(Parameters...)) {
    class_.def(torch::init([state_of](Parameters... arguments) {
      return naming_errors<Class>("__init__", [&] {
        return c10::make_intrusive<Class>(state_of(std::move(arguments)...));
      });
    }));
    return *this;
  }

  template <class Owner, class Result, class... Parameters>
  Registration& method(const char* name, Result (Owner::*function)(Parameters...)) {
    class_.def(name, [name, function](const Self& self, Parameters... arguments) {
      return naming_errors<Class>(name, [&] { return (*self.*function)(arguments...); });
    });
    return *this;
  }

 private:
  torch::class_<Class> class_{"torchtext", Class::kName};
};

// A host's threads may share a model, and with it a vocabulary that one of them changes.
class Vocab : public torch::CustomClassHolder {
  using Reading = std::shared_lock<std::shared_mutex>;
  using Writing = std::unique_lock<std::shared_mutex>;
  static constexpr const char* kFormat = "0.0.2";

 public:
  static constexpr const char* kName = "Vocab";
  // The format, the default index if there is one, the tokens, and nothing.
  using State = std::tuple<std::string, Ids, Texts, std::vector<at::Tensor>>;

  static void define() {
    Registration<Vocab>()
        .init(&state_of)
        .method("__len__", &Vocab::size)
        .method("__contains__", &Vocab::contains)
        .method("__getitem__", &Vocab::index_of)
        .method("lookup_indices", &Vocab::indices_of)
        .method("lookup_token", &Vocab::token_at)
        .method("lookup_tokens", &Vocab::tokens_at)
        .method("get_itos", &Vocab::tokens)
        .method("get_stoi", &Vocab::indices)
        .method("get_default_index", &Vocab::default_index)
        .method("set_default_index", &Vocab::set_default_index)
        .method("insert_token", &Vocab::insert)
        .method("append_token", &Vocab::append);
  }

  explicit Vocab(const State& state) : vocabulary_(views_of(std::get<Texts>(state)), {}) {
    const auto& [format, defaults, tokens, tensors] = state;
    kernels::check_utf8("the format", format);
    if (format != kFormat) {
      throw std::runtime_error("the format must be " + std::string(kFormat) + ", but is " + format);
    }
    if (defaults.size() > 1 || !tensors.empty()) {
      throw std::runtime_error("the state may hold one integer and no tensor, but has " +
                               std::to_string(defaults.size()) + " and " +
                               std::to_string(tensors.size()));
    }
    if (!defaults.empty()) vocabulary_.default_index = defaults[0];
  }

  State state() { return state_of(tokens(), default_index()); }

 private:
  static State state_of(Texts tokens, c10::optional<int64_t> default_index) {
    return {kFormat, default_index ? Ids{*default_index} : Ids{}, std::move(tokens), {}};
  }

  int64_t size() {
    const Reading lock(mutex_);
    return vocabulary_.size();
  }
  bool contains(const std::string& token) {
    const Reading lock(mutex_);
    return vocabulary_.contains(token);
  }
  int64_t index_of(const std::string& token) {
    const Reading lock(mutex_);
    return vocabulary_.index_of(token);
  }
  Ids indices_of(const c10::List<std::string>& tokens) {
    const Reading lock(mutex_);
    Ids found;
    const c10::IValue list(tokens);
    for (const c10::IValue& token : list.toListRef()) {
      found.push_back(vocabulary_.index_of(token.toStringRef(), found.size()));
    }
    return found;
  }
  std::string token_at(int64_t index) {
    const Reading lock(mutex_);
    return std::string(vocabulary_.token_at(index));
  }
  Texts tokens_at(const Ids& indices) {
    const Reading lock(mutex_);
    Texts found;
    for (const int64_t index : indices)
      found.emplace_back(vocabulary_.token_at(index, found.size()));
    return found;
  }
  Texts tokens() {
    const Reading lock(mutex_);
    return copies_of(vocabulary_.tokens());
  }
  IdsByToken indices() {
    IdsByToken all;
    for (const std::string& token : tokens()) all.insert(token, static_cast<int64_t>(all.size()));
    return all;
  }
  c10::optional<int64_t> default_index() {
    const Reading lock(mutex_);
    if (vocabulary_.default_index) return *vocabulary_.default_index;
    return {};
  }
  void set_default_index(c10::optional<int64_t> index) {
    const Writing lock(mutex_);
    vocabulary_.default_index = index ? std::optional<int64_t>(*index) : std::nullopt;
  }
  void insert(const std::string& token, int64_t index) {
    const Writing lock(mutex_);
    vocabulary_.insert(token, index);
  }
  void append(const std::string& token) {
    const Writing lock(mutex_);
    vocabulary_.insert(token, vocabulary_.size());
  }

  std::shared_mutex mutex_;
  kernels::Vocabulary vocabulary_;
};

// It keeps the state as it came, to be saved again.
template <class Kernel, class OwnState>
class Tokenizer : public torch::CustomClassHolder {
 public:
  using State = OwnState;

  State state() { return state_; }

  Ids encode(const std::string& text) {
    kernels::check_utf8("text", text);
    return kernel_.encode(text);
  }
  Texts tokenize(const std::string& text) {
    kernels::check_utf8("text", text);
    return copies_of(kernel_.tokenize(text));
  }

 protected:
  Tokenizer(Kernel kernel, State&& state) : kernel_(std::move(kernel)), state_(std::move(state)) {}

  const Kernel kernel_;
  const State state_;
};

std::string content_of(const std::string& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
  std::string content;
  char block[4096];
  while (const size_t size = file ? std::fread(block, 1, sizeof block, file.get()) : 0) {
    content.append(block, size);
  }
  if (file && !std::ferror(file.get())) return content;
  throw std::runtime_error(path + " cannot be read (" + std::strerror(errno) + ")");
}

// do_lower_case, strip_accents, never_split and the tokens.
using BertState = std::tuple<bool, c10::optional<bool>, Texts, Texts>;

class BertEncoder : public Tokenizer<kernels::WordPieces, BertState> {
 public:
  static constexpr const char* kName = "BERTEncoder";

  static void define() {
    Registration<BertEncoder>()
        .init(&state_of)
        .method("encode", &BertEncoder::encode)
        .method("tokenize", &BertEncoder::tokenize)
        .method("batch_encode", &BertEncoder::encode_all)
        .method("batch_tokenize", &BertEncoder::tokenize_all);
  }

  explicit BertEncoder(State state) : Tokenizer(kernel_of(state), std::move(state)) {}

 private:
  static State state_of(std::string path, bool lower_case, c10::optional<bool> strip_accents,
                        Texts never_split) {
    return {lower_case, strip_accents, std::move(never_split),
            copies_of(kernels::lines_of_vocabulary(content_of(path)))};
  }

  static kernels::WordPieces kernel_of(const State& state) {
    const auto& [lower_case, strip_accents, never_split, tokens] = state;
    return {views_of(tokens), lower_case,
            strip_accents ? std::optional<bool>(*strip_accents) : std::nullopt,
            views_of(never_split)};
  }

  std::vector<Ids> encode_all(const Texts& texts) {
    std::vector<Ids> all;
    for (const std::string& text : texts) {
      kernels::check_utf8("text", text, all.size());
      all.push_back(kernel_.encode(text));
    }
    return all;
  }
  std::vector<Texts> tokenize_all(const Texts& texts) {
    std::vector<Texts> all;
    for (const std::string& text : texts) {
      kernels::check_utf8("text", text, all.size());
      all.push_back(copies_of(kernel_.tokenize(text)));
    }
    return all;
  }
};

// The ids, the merges' ranks, their separator, each byte's symbol, and whether torchtext caches.
using SymbolsByByte = c10::Dict<int64_t, std::string>;
using PairsState = std::tuple<IdsByToken, IdsByToken, std::string, SymbolsByByte, bool>;

PairsState state_of_pairs(IdsByToken ids, IdsByToken ranks, std::string separator,
                          SymbolsByByte bytes, bool caches) {
  // A script may go on to change its own.
  return {ids.copy(), ranks.copy(), std::move(separator), bytes.copy(), caches};
}

// The views are into the dict, which has a string on either side.
kernels::BytePairs::Entries entries_of(const c10::IValue& dict, bool has_string_keys) {
  kernels::BytePairs::Entries entries;
  for (const auto& item : dict.toGenericDict()) {
    const c10::IValue &key = item.key(), &value = item.value();
    entries.push_back(
        {(has_string_keys ? key : value).toStringRef(), (has_string_keys ? value : key).toInt()});
  }
  return entries;
}

template <kernels::BytePairs::Style kStyle>
class PairEncoder : public Tokenizer<kernels::BytePairs, PairsState> {
  static constexpr bool kIsClip = kStyle == kernels::BytePairs::Style::Clip;

 public:
  static constexpr const char* kName = kIsClip ? "CLIPEncoder" : "GPT2BPEEncoder";

  static void define() {
    Registration<PairEncoder> registration;
    registration.init(&state_of_pairs)
        .method("encode", &PairEncoder::encode)
        .method("tokenize", &PairEncoder::tokenize);
    if constexpr (!kIsClip) registration.method("decode", &PairEncoder::decode);
  }

  explicit PairEncoder(State state) : Tokenizer(kernel_of(state), std::move(state)) {}

 private:
  static kernels::BytePairs kernel_of(const State& state) {
    const auto& [ids, ranks, separator, bytes, caches] = state;
    return {kStyle, entries_of(ids, true), entries_of(ranks, true), separator,
            entries_of(bytes, false)};
  }

  std::string decode(const Ids& ids) {
    const std::vector<char> bytes = kernel_.decode(ids);
    return {bytes.begin(), bytes.end()};
  }
};

template <class... Classes>
void define_those_that_are_free() {
  const std::string prefix = "__torch__.torch.classes.torchtext.";
  ((torch::getCustomClass(prefix + Classes::kName) ? void() : Classes::define()), ...);
}

}  // namespace

void define_torchtext_classes() {
  using Style = kernels::BytePairs::Style;
  define_those_that_are_free<Vocab, BertEncoder, PairEncoder<Style::Gpt2>,
                             PairEncoder<Style::Clip>>();
}

}  // namespace opwheel::binding
