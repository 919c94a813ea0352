<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testsuite name="refunds" time="0.005127" disabled="0" errors="0" tests="2" failures="1" skipped="0" hostname="ci">
		<testcase name="is polite" time="0.004049" classname="test"/>
		<testsuite name="abroad" time="0.000427" disabled="0" errors="0" tests="1" failures="1" skipped="0" hostname="ci">
			<testcase name="is polite" time="0.000287" classname="test" failure="no">
				<failure type="testCodeFailure" message="no">
Error [ERR_TEST_FAILURE]: no
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: no
}
				</failure>
			</testcase>
		</testsuite>
	</testsuite>
	<testcase name="top" time="0.000066" classname="test"/>
	<testcase name="later" time="0.000087" classname="test">
		<skipped type="skipped" message="true"/>
	</testcase>
	<testcase name="soon" time="0.000054" classname="test" failure="x">
		<skipped type="todo" message="true"/>
		<failure type="testCodeFailure" message="x">
[Error [ERR_TEST_FAILURE]: x] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: x
}
		</failure>
	</testcase>
	<testsuite name="parent" time="0.000426" disabled="0" errors="0" tests="1" failures="0" skipped="0" hostname="ci">
		<testcase name="child" time="0.000147" classname="test"/>
	</testsuite>
	<!-- tests 7 -->
	<!-- suites 2 -->
	<!-- pass 3 -->
	<!-- fail 2 -->
	<!-- cancelled 0 -->
	<!-- skipped 1 -->
	<!-- todo 1 -->
	<!-- duration_ms 245.956391 -->
</testsuites>
