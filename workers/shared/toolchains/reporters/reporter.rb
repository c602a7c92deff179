# frozen_string_literal: true

# Ruby loads this before any program, so RSpec and Minitest write JUnit XML however they were started.
module RoostReporter
  # `outcome` is nil for a test that passed, and otherwise "failure" or "skipped".
  TestCase = Struct.new(:group, :name, :outcome, :message)

  def self.escape_xml(text)
    text.to_s.scrub.gsub(/[^[:print:]\n]/, " ").encode("UTF-8", xml: :attr, undef: :replace)
  end

  def self.write_report(cases)
    elements = cases.map do |test|
      outcome = "<#{test.outcome} message=#{escape_xml(test.message)}/>" if test.outcome
      "<testcase classname=#{escape_xml(test.group)} name=#{escape_xml(test.name)}>#{outcome}</testcase>"
    end
    File.write("#{ENV.fetch("ROOST_REPORTS")}/ruby-#{Process.pid}.xml", "<testsuite>#{elements.join}</testsuite>")
  end

  # Prepended to RSpec::Core::Reporter.
  module RSpecReporter
    def finish
      cases = examples.select { |example| example.execution_result.status }.map do |example|
        result = example.execution_result
        outcome = {failed: "failure", pending: "skipped"}[result.status]
        message = result.pending_message || result.exception&.message
        TestCase.new(example.metadata[:rerun_file_path].delete_prefix("./"), example.full_description, outcome, message)
      end
      RoostReporter.write_report(cases) unless cases.empty?
      super
    end
  end

  # Prepended to Minitest::CompositeReporter.
  module MinitestReporter
    def record(result)
      outcome = result.skipped? ? "skipped" : ("failure" unless result.passed?)
      (@roost_cases ||= []) << TestCase.new(result.klass, result.name, outcome, result.failure&.message)
      super
    end

    def report
      RoostReporter.write_report(@roost_cases || [])
      super
    end
  end

  EXTENSIONS = {"RSpec::Core::Reporter" => RSpecReporter, "Minitest::CompositeReporter" => MinitestReporter}.freeze
  MODULE_NAME = Module.instance_method(:name)

  TracePoint.new(:end) do |event|
    extension = EXTENSIONS[MODULE_NAME.bind(event.self).call]
    event.self.prepend(extension) if extension
  end.enable
end
