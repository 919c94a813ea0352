<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="18" failures="7" skipped="3">
	<testsuite name="example.com/evals" tests="18" failures="7" errors="0" id="0" hostname="ci" skipped="3" time="0.002" timestamp="2027-01-02T19:24:36Z">
		<testcase name="TestGreets" classname="example.com/evals" time="0.000"></testcase>
		<testcase name="TestRefunds" classname="example.com/evals" time="0.000">
			<failure message="Failed"></failure>
		</testcase>
		<testcase name="TestRefunds/home" classname="example.com/evals" time="0.000"></testcase>
		<testcase name="TestRefunds/abroad" classname="example.com/evals" time="0.000">
			<failure message="Failed"></failure>
		</testcase>
		<testcase name="TestLater" classname="example.com/evals" time="0.000">
			<skipped message="Skipped"><![CDATA[    a_test.go:6: ]]></skipped>
		</testcase>
		<testcase name="TestFlaky" classname="example.com/evals" time="0.000">
			<failure message="Failed"></failure>
		</testcase>
		<testcase name="TestGreets" classname="example.com/evals" time="0.000"></testcase>
		<testcase name="TestRefunds" classname="example.com/evals" time="0.000">
			<failure message="Failed"></failure>
		</testcase>
		<testcase name="TestRefunds/home" classname="example.com/evals" time="0.000"></testcase>
		<testcase name="TestRefunds/abroad" classname="example.com/evals" time="0.000">
			<failure message="Failed"></failure>
		</testcase>
		<testcase name="TestLater" classname="example.com/evals" time="0.000">
			<skipped message="Skipped"><![CDATA[    a_test.go:6: ]]></skipped>
		</testcase>
		<testcase name="TestFlaky" classname="example.com/evals" time="0.000"></testcase>
		<testcase name="TestGreets" classname="example.com/evals" time="0.000"></testcase>
		<testcase name="TestRefunds" classname="example.com/evals" time="0.000">
			<failure message="Failed"></failure>
		</testcase>
		<testcase name="TestRefunds/home" classname="example.com/evals" time="0.000"></testcase>
		<testcase name="TestRefunds/abroad" classname="example.com/evals" time="0.000">
			<failure message="Failed"></failure>
		</testcase>
		<testcase name="TestLater" classname="example.com/evals" time="0.000">
			<skipped message="Skipped"><![CDATA[    a_test.go:6: ]]></skipped>
		</testcase>
		<testcase name="TestFlaky" classname="example.com/evals" time="0.000"></testcase>
		<system-out><![CDATA[exit status 1]]></system-out>
	</testsuite>
</testsuites>
