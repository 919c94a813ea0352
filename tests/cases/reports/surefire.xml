<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report-3.0.xsd" version="3.0" name="shop.EvalTest" time="0.153" tests="7" errors="0" skipped="1" failures="4">
  <properties>
  </properties>
  <testcase name="greets" classname="shop.EvalTest" time="0.004"/>
  <testcase name="flaky" classname="shop.EvalTest" time="0.008">
    <flakyFailure type="java.lang.AssertionError">
      <stackTrace><![CDATA[java.lang.AssertionError
]]></stackTrace>
    </flakyFailure>
  </testcase>
  <testcase name="later" classname="shop.EvalTest" time="0.0">
    <skipped/>
  </testcase>
  <testcase name="never" classname="shop.EvalTest" time="0.002">
    <failure type="java.lang.AssertionError"><![CDATA[java.lang.AssertionError
]]></failure>
    <rerunFailure type="java.lang.AssertionError">
      <stackTrace><![CDATA[java.lang.AssertionError
]]></stackTrace>
    </rerunFailure>
    <rerunFailure type="java.lang.AssertionError">
      <stackTrace><![CDATA[java.lang.AssertionError
]]></stackTrace>
    </rerunFailure>
  </testcase>
</testsuite>
