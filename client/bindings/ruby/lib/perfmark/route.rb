# frozen_string_literal: true

module Perfmark
  # Tags for HTTP requests, one per route rather than one per URL, for any server.
  module Route
    SEGMENTS_MAX = 12
    SEGMENT_BYTES_MAX = 128

    VERB = /\A(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|CONNECT|TRACE)\z/
    ID = ':id'
    SEPARATORS = '-_.,:;+=~ '
    WORD = /[^-_.,:;+=~ ]+/
    # Shorter hexadecimal is words ("feed", "facade") and names ("2fa", "e2e").
    NUMBER = /\A(?:\d+|0x\h+|\h{7,}|(?=.*\d)\h{4,})\z/
    PLAIN = /\A(?![a-f]{7})[a-z]*\z/
    private_constant :VERB, :ID, :SEPARATORS, :WORD, :NUMBER, :PLAIN

    class << self
      #   Route.tag('GET', '/users/42/posts') # => "GET /users/:id/posts"
      def tag(verb, path)
        segments = path.b.delete_prefix('/').split('/', SEGMENTS_MAX + 1)
        segments[SEGMENTS_MAX] = '*' if segments.size > SEGMENTS_MAX
        segments.map! { |segment| collapse(segment) }
        "#{VERB.match?(verb.b) ? verb : 'OTHER'} /#{segments.join('/')}".force_encoding('UTF-8')
      end

      private

      def collapse(escaped)
        return ID if escaped.bytesize > SEGMENT_BYTES_MAX || NUMBER.match?(escaped)
        return escaped if PLAIN.match?(escaped)

        segment = escaped.gsub(/%\h\h/) { |code| code[1, 2].hex.chr }
        return ID if segment.include?('@')

        stem, extension, = segment.partition(/\.[a-z]{1,5}\z/)
        collapse_stem(stem) + extension
      end

      def collapse_stem(stem)
        return ID if NUMBER.match?(stem.delete(SEPARATORS)) || token?(stem)

        stem.gsub(WORD) { |word| NUMBER.match?(word) || word.count('0-9') >= 3 ? ID : word }
            .gsub(/:id(?:[-_.,:;+=~ ]+:id)+/, ID)
      end

      # Base 32 to base 64: many capitals and digits, in no order that a name would have.
      def token?(stem)
        return false if stem.bytesize < 16

        words = stem.scan(WORD).grep_v(/\A\d+\z/)
        dense?(words.join) || words.sum { |word| word.scan(/\d+/).size } >= 3 ||
          words.any? { |word| word.bytesize >= 20 && word.match?(/\d/) }
      end

      # Names in capitals and in camel case are not.
      def dense?(text)
        6 * text.count('A-Z0-9') > text.bytesize && text.match?(/[^A-Z]/) &&
          text.match?(/\d|[A-Z]{2}/)
      end
    end
  end
end
