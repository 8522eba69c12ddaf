# frozen_string_literal: true

require 'rack/body_proxy'
require 'perfmark'
require 'perfmark/route'

module Perfmark
  # A window around each request, from the call to the end of the response's body.
  #
  #   use Perfmark::Rack
  #   use(Perfmark::Rack) { |env| env['REQUEST_METHOD'] }
  class Rack
    # Ends one window, however many ways lead to its end.
    class Ending
      def initialize(tag)
        @tag = tag.is_a?(String) ? -tag : tag
        @called = false
      end

      def call
        return if @called

        @called = true
        Perfmark.finish(@tag)
      end
    end
    private_constant :Ending

    def initialize(app, &tag_of)
      @app = app
      @tag_of = tag_of
    end

    def call(env)
      tag = @tag_of ? @tag_of.call(env) : route_of(env)
      return @app.call(env) unless tag

      ending = Ending.new(tag)
      # Puma and Unicorn call these last, even if an outer middleware drops the body.
      after_reply = env['rack.after_reply']&.push(ending)
      Perfmark.start(tag)
      response = cover_body(@app.call(env), ending, after_reply)
    ensure
      ending&.call unless response
    end

    private

    def route_of(env)
      Route.tag(env['REQUEST_METHOD'].to_s, env['SCRIPT_NAME'].to_s.b << env['PATH_INFO'].to_s.b)
    end

    # An Array stays one, because servers take its length and would send a proxy in chunks.
    def cover_body(response, ending, after_reply)
      status, headers, body = response
      return [status, headers, ::Rack::BodyProxy.new(body) { ending.call }] unless body.is_a?(Array)

      ending.call unless after_reply
      response
    end
  end
end
