# frozen_string_literal: true

require 'json'

# The Ruby side of the line protocol in tests/e2e/harness/workload.py, and a thread's own meters.
module Workload
  module_function

  def serve(commands)
    $stdout.sync = true
    puts 'ready'
    $stdin.each_line { |line| puts JSON.generate(commands.public_send(*line.split)) }
  end

  def cpu_ns = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID, :nanosecond)

  def wall_ns = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

  # Returns the CPU time that it took, which is at least that much.
  def burn(duration_us)
    first = cpu_ns
    1000.times { _1 * 2 } while cpu_ns - first < duration_us * 1000
    cpu_ns - first
  end

  def counters
    stat = File.read('/proc/thread-self/stat').rpartition(')').last.split
    switches = File.read('/proc/thread-self/status').scan(/ctxt_switches:\s+(\d+)/).flatten
    { 'page-faults' => stat[7].to_i + stat[9].to_i, 'context-switches' => switches.sum(&:to_i) }
  end

  # What the thread's counters gained during the block.
  def counted
    before = counters
    yield
    counters.merge(before) { |_, now, earlier| now - earlier }
  end
end
