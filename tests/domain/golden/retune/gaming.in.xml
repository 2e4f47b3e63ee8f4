<?xml version="1.0" encoding="UTF-8"?>
<!-- Kept in git; edit with care. -->
<domain xmlns:qemu="http://libvirt.org/schemas/domain/qemu/1.0" type="kvm">
    <name>gaming</name>
    <uuid>5b0c1f0e-6a4e-4c55-9a57-0d6f0c1e2a10</uuid>
    <description><![CDATA[GPU & <sound>]]> &#8211; caf&#233;</description>
    <metadata>
        <libosinfo:libosinfo xmlns:libosinfo="http://libosinfo.org/xmlns/libvirt/domain/1.0">
            <libosinfo:os id="http://microsoft.com/win/11"/>
        </libosinfo:libosinfo>
    </metadata>
    <memory unit="GiB">16</memory>
    <vcpu placement="static">8</vcpu>
    <iothreads>1</iothreads>
    <iothreadids>
        <iothread id="4"/>
    </iothreadids>
    <cputune>
        <shares>2048</shares>
        <!-- numeric order -->
        <vcpupin vcpu="0" cpuset="0"/>
        <vcpupin cpuset='1' vcpu='1' />
        <vcpupin vcpu="2" cpuset="2"/> <!-- the rest float -->
    </cputune>
    <os firmware="efi">
        <type arch="x86_64" machine="pc-q35-7.2">hvm</type>
    </os>
    <features>
        <acpi></acpi>
        <hyperv>
            <relaxed state="on"/>
            <vapic state="off"/>
            <vendor_id state="on" value="it's mine"/>
        </hyperv>
        <kvm>
            <hidden state="on"/>
        </kvm>
    </features>
    <cpu mode="host-model" check="partial">
        <feature policy="disable" name="svm"/>
    </cpu>
    <clock offset="localtime"/>
    <devices>
        <disk type="file"
              device="disk">
            <driver name="qemu" type="raw" iothread="4"/>
            <source file="/images/R&amp;D > games.raw"/>
            <target dev="vda" bus="virtio"/>
        </disk>
        <interface type="network">
            <mac address="52:54:00:12:34:56"/>
            <source network="default"/>
        </interface>
        <hostdev mode="subsystem" type="pci" managed="yes">
            <source>
                <address domain="0x0000" bus="0x01" slot="0x00" function="0x0"/>
            </source>
        </hostdev>
        <memballoon model="virtio" autodeflate="on">
            <stats period="5"/>
        </memballoon>
    </devices>
    <qemu:commandline>
        <qemu:arg value="-fw_cfg"/>
        <qemu:arg value="name=opt/example,string=1"/>
    </qemu:commandline>
</domain>
