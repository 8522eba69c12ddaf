# frozen_string_literal: true

require 'perfmark/native'

# Markers for perfctl. sig/perfmark.rbs describes each method.
#
#   Perfmark.window('parse') { parse(text) }
module Perfmark
  # The extension's way with every tag that is not already a C string in UTF-8. Interrupts wait, so
  # that a timeout is not rescued here.
  def self.spell(tag)
    Thread.handle_interrupt(Object => :never) do
      utf8(tag.to_s).b.gsub("\0") { '\0' }
    rescue StandardError, NotImplementedError
      '(unprintable)'
    end
  end

  def self.utf8(text)
    return text if text.encoding == Encoding::BINARY

    text.encode(Encoding::UTF_8)
  rescue EncodingError
    text
  end

  private_class_method :spell, :utf8
end
