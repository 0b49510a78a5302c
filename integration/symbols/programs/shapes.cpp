// Templates, overloads, virtual calls and calls into libraries, for their debug info to be looked up.
#include <algorithm>
#include <cstdio>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace geo {
struct Shape {
    virtual ~Shape() = default;
    virtual double area() const = 0;
};

template <int Sides> struct Regular : Shape {
    double side;
    explicit Regular(double side) : side(side) {}
    double area() const override { return Sides * side * side / 4; }
};

__attribute__((noinline)) std::map<std::string, double> ranked(std::vector<std::unique_ptr<Shape>> shapes) {
    std::stable_sort(shapes.begin(), shapes.end(), [](auto &a, auto &b) { return a->area() < b->area(); });
    std::map<std::string, double> areas;
    for (auto &shape : shapes) areas[std::to_string(areas.size())] = shape->area();
    return areas;
}
}

int main(int count, char **) {
    std::vector<std::unique_ptr<geo::Shape>> shapes;
    for (int side = 0; side < count; side++) {
        shapes.push_back(std::make_unique<geo::Regular<3>>(side));
        shapes.push_back(std::make_unique<geo::Regular<4>>(side));
    }
    for (auto &[name, area] : geo::ranked(std::move(shapes))) std::printf("%s %f\n", name.c_str(), area);
}
