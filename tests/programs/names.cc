// Small to compile, with much inlining, two units' worth of shared templates, and discarded code.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

namespace shop
{
template <class Item> struct Shelf {
    std::map<Item, std::vector<Item>> items;

    __attribute__((noinline)) void stock(const Item &item)
    {
        items[item].push_back(item);
        std::sort(items[item].begin(), items[item].end(), [](auto &a, auto &b) { return b < a; });
    }
};
} // namespace shop

#ifdef SECOND
int unused(int count)
{
    shop::Shelf<double> shelf;
    shelf.stock(count);
    return shelf.items.size();
}

int second(int count)
{
    shop::Shelf<int> shelf;
    shelf.stock(count);
    return shelf.items.size();
}
#else
int second(int count);

int main(int count, char **words)
{
    shop::Shelf<std::string> names;
    shop::Shelf<int> numbers;
    names.stock(words[0]);
    numbers.stock(count);
    return second(count) != 1;
}
#endif
