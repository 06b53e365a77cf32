// A large program for its few lines: much of the C++ library, inlined, and busy for a moment.
#include <algorithm>
#include <deque>
#include <functional>
#include <iostream>
#include <list>
#include <map>
#include <memory>
#include <random>
#include <regex>
#include <set>
#include <sstream>
#include <unordered_map>

template <class Key> size_t churn(const std::function<Key(unsigned)> &make, int count) {
  std::mt19937 chance(count);
  std::map<Key, std::deque<int>> ordered;
  std::unordered_map<Key, std::shared_ptr<std::list<Key>>> hashed;
  std::multiset<Key> seen;
  std::vector<Key> all;
  for (int i = 0; i < count; i++) {
    Key key = make(chance() % 5000);
    ordered[key].push_front(i);
    hashed.emplace(key, std::make_shared<std::list<Key>>(2, key)).first->second->sort();
    seen.insert(key);
    all.push_back(key);
  }
  std::stable_sort(all.begin(), all.end());
  std::shuffle(all.begin(), all.end(), chance);
  std::sort(all.rbegin(), all.rend());
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all.size() + ordered.size() + hashed.size() + seen.count(all.front());
}

template <class Char> size_t match(const Char *pattern, int count) {
  std::basic_regex<Char> expression(pattern);
  size_t found = 0;
  for (int i = 0; i < count; i++) {
    std::basic_ostringstream<Char> text;
    text << "item" << i << " = " << i * 31;
    found += std::regex_search(text.str(), expression);
  }
  return found;
}

int main(int argc, char **argv) {
  int count = argc > 1 ? std::stoi(argv[1]) : 20000;
  std::cout << churn<long>([](unsigned n) { return n; }, count) +
                   churn<double>([](unsigned n) { return n / 7.0; }, count) +
                   churn<std::string>([](unsigned n) { return std::to_string(n); }, count) +
                   churn<std::wstring>([](unsigned n) { return std::to_wstring(n); }, count) +
                   match("[a-z]+(\\d+) = \\d*7", count) + match(L"[a-z]+(\\d+) = \\d*3", count)
            << '\n';
}
