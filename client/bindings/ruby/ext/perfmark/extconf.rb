# frozen_string_literal: true

require 'mkmf'

have_library('dl') unless have_func('dlopen')
create_makefile('perfmark/native')
