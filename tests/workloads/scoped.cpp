// Markers in C++: in a destructor, in templates, and inlined at several places.
#include <stdexcept>
#include <string>

#include <perfmark.h>

#include "workload.h"

namespace
{

class Window
{
  public:
    explicit Window(std::string tag) : tag_(std::move(tag))
    {
        perfmark_start(tag_.c_str());
    }
    ~Window()
    {
        perfmark_end(tag_.c_str());
    }

  private:
    std::string tag_;
};

template <int size> void sized()
{
    Window window("template-" + std::to_string(size));
}

inline __attribute__((always_inline)) void inlined()
{
    perfmark_start("inlined");
    perfmark_end("inlined");
}

// rounds COUNT
void run_rounds(char **arguments)
{
    long caught = 0;

    for (long i = number(arguments[0]); i > 0; i--) {
        inlined();
        sized<1>();
        inlined();
        sized<2>();
        inlined();
        try {
            Window window("unwound");
            throw std::runtime_error("leaves the window");
        } catch (const std::runtime_error &) {
            caught++;
        }
    }
    printf("{\"caught\": %ld}", caught);
}

} // namespace

int main(int argc, char **argv)
{
    static const command commands[] = {{"rounds", 1, run_rounds}, {nullptr, 0, nullptr}};

    return workload_main(argc, argv, commands);
}
