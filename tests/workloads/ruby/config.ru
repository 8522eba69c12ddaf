# frozen_string_literal: true

require 'perfmark/rack'
require_relative 'workload'

# A body that works while it is sent, and says what that took.
class Stream
  def initialize(fail_in) = @fail_in = fail_in

  def each
    3.times { yield "#{Workload.burn(25_000)}\n" }
    raise 'in the body' if @fail_in == 'each'
  end

  def close
    raise 'in close' if @fail_in == 'close'
  end
end

# An outer middleware that fails, and so never closes the body.
class Dropper
  def initialize(app) = @app = app

  def call(env)
    @app.call(env).tap { raise 'outside' if env['QUERY_STRING'] == 'drop' }
  end
end

# Fresh memory, and sleeps.
def fault_and_switch
  Workload.counted do
    ('x' * (40 << 20)).clear
    20.times { sleep 0.001 }
  end
end

def hijack(env)
  socket = env['rack.hijack'].call
  socket.write("HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\ntaken")
  socket.close
  []
end

def body_of(env)
  case env['PATH_INFO']
  when %r{\A/work/} then [Workload.burn(20_000).to_s]
  when '/counters' then [JSON.generate(fault_and_switch)]
  when '/stream' then Stream.new(env['QUERY_STRING'])
  when '/hijack' then hijack(env)
  when '/fail' then raise 'in the application'
  else ['ok']
  end
end

app = ->(env) { [200, {}, body_of(env)].freeze }

use Dropper

map '/own' do
  use(Perfmark::Rack) { |env| env['HTTP_X_TAG']&.to_sym }
  run app
end

# As under a server that has no rack.after_reply.
map '/plain' do
  plain = Perfmark::Rack.new(app)
  run ->(env) { plain.call(env.except('rack.after_reply')) }
end

map '/' do
  use Perfmark::Rack
  run app
end
