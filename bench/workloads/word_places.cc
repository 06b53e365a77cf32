// Takes a compiler under a second, so that a benchmark can run it many times.
#include <map>
#include <string>
#include <vector>
int count(const std::vector<std::string> &words) {
  std::map<std::string, std::vector<int>> places;
  for (size_t i = 0; i < words.size(); i++)
    places[words[i]].push_back(i);
  return places.size();
}
