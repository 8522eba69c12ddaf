# frozen_string_literal: true

require 'timeout'
require 'perfmark'
require 'perfmark/route'
require_relative 'workload'

# The commands of tests/e2e/test_ruby.py.
class Marked
  def load_error = Perfmark::LOAD_ERROR

  def spin(threads, windows, duration_us)
    Array.new(threads.to_i) do |number|
      Thread.new do
        Perfmark.label("worker #{number}")
        spent = Array.new(windows.to_i) { Perfmark.window('job') { job(duration_us.to_i) } }
        { id: Thread.current.native_thread_id, cpu_ns: spent.sum }
      end
    end.map(&:value)
  end

  def text(hex)
    tag = [hex].pack('H*').force_encoding('UTF-8')
    Perfmark.window(tag) { Perfmark.point(tag) }
  end

  def cross
    Perfmark.start('crossing')
    Thread.new { Perfmark.finish('crossing') }.value
  end

  def exits
    { value: Perfmark.window('value', &-> { 1 }), return: early_return,
      break: Perfmark.window('break') { break 3 },
      throw: catch(:out) { Perfmark.window('throw') { throw :out, 4 } },
      raise: failure { Perfmark.window('outer') { Perfmark.window('raise') { raise 'five' } } },
      timeout: failure { Timeout.timeout(0.01) { Perfmark.window('timeout') { sleep } } },
      kill: killed, no_block: failure { Perfmark.window('no block') } }
  end

  def objects
    changing = +'changing'
    Perfmark.window(changing) { changing.replace('changed' * 100) }
    [:symbol, :"a\x00symbol", 42, Comparable, BasicObject.new, 'größe'.encode('ISO-8859-1'),
     '検索'.encode('Shift_JIS'), 'wide'.encode('UTF-16LE'), "bad\xff", "raw\xff".b,
     (+'odd').force_encoding('UTF-16BE'), (+'seven').force_encoding('UTF-7')]
      .map { |tag| Perfmark.window(tag) { 1 } }.sum
  end

  # Raises at each step of a window in turn, as Thread#raise might. Returns how many there are.
  def interrupts(tag)
    (0..).find do |step|
      left = step
      trace = TracePoint.new { raise Interrupt if (left -= 1) == -1 }
      trace.enable { Perfmark.window(tag.sub('0', "\0")) { nil } }
      true
    rescue Interrupt
      false
    end
  end

  # One fiber's window stays open while another fiber works.
  def fibers(duration_us)
    waiting = Fiber.new { Perfmark.window('waiting') { Fiber.yield } }
    waiting.resume
    Fiber.new { Workload.burn(duration_us.to_i) }.resume.tap { waiting.resume }
  end

  def empties(count)
    objects = GC.stat(:total_allocated_objects)
    first = Workload.wall_ns
    count.to_i.times { Perfmark.window('empty') { nil } }
    { wall_ns: Workload.wall_ns - first, allocated: GC.stat(:total_allocated_objects) - objects }
  end

  def routes(*requests) = requests.map { |request| Perfmark::Route.tag(*request.split(':', 2)) }

  private

  def early_return
    Perfmark.window('return') { return 2 }
    0
  end

  def job(duration_us)
    first = Workload.cpu_ns
    Workload.burn(duration_us)
    sleep 0.001
    Workload.cpu_ns - first
  end

  def failure
    yield
  rescue StandardError => e
    e.class.name
  end

  def killed
    entered = Queue.new
    victim = Thread.new { Perfmark.window('kill') { entered.push(true) && sleep } }
    entered.pop
    victim.kill.join.status
  end
end

Workload.serve(Marked.new)
