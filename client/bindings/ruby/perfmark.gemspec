# frozen_string_literal: true

Gem::Specification.new do |spec|
  spec.name = 'perfmark'
  spec.version = '0.1.0'
  spec.summary = 'Mark windows of code for perfctl to measure'
  spec.description = 'Markers and a Rack middleware for perfd and perfctl, which report the ' \
                     'time and the counters of each marked window of a running program.'
  spec.authors = ['The perfctl authors']
  spec.license = 'MIT'
  spec.required_ruby_version = '>= 3.1'
  spec.files = Dir.glob(['LICENSE', 'ext/**/*.{c,rb}', 'lib/**/*.rb', 'sig/*.rbs'], base: __dir__)
  spec.extensions = ['ext/perfmark/extconf.rb']
  spec.metadata['rubygems_mfa_required'] = 'true'
end
