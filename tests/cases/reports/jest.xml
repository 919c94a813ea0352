<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="6" failures="2" errors="0" time="0.267">
  <testsuite name="refunds" errors="0" failures="1" skipped="1" timestamp="2027-01-02T19:24:38" time="0.162" tests="5">
    <testcase classname="refunds is polite" name="refunds is polite" time="0.001">
    </testcase>
    <testcase classname="refunds is right" name="refunds is right" time="0.001">
      <failure>Error: expect(received).toBe(expected) // Object.is equality

Expected: 2
Received: 1</failure>
    </testcase>
    <testcase classname="refunds later" name="refunds later" time="0">
      <skipped/>
    </testcase>
    <testcase classname="refunds soon" name="refunds soon" time="0">
    </testcase>
    <testcase classname="refunds abroad is polite" name="refunds abroad is polite" time="0.001">
    </testcase>
    <testcase classname=" top" name=" top" time="0">
    </testcase>
  </testsuite>
  <testsuite name="undefined" errors="0" failures="1" skipped="0" timestamp="2027-01-02T19:24:38" time="0.033" tests="1">
    <testcase classname=" top" name=" top" time="0.002">
      <failure>Error: expect(received).toBe(expected) // Object.is equality

Expected: 2
Received: 1</failure>
    </testcase>
  </testsuite>
</testsuites>
